//! The reports that people and CI servers read: HTML, JUnit and Markdown.

mod browser;
mod ci;
mod html;

use crate::project::Project;

/// Markup for each of the formats, and characters that XML cannot hold.
const MARKUP: &str = "</script><img src=x onerror=alert(1)>]]><!-- & `x` **y**";

/// A program that charges twice after a lost reply, with markup in its path, its body and its
/// output.
fn marked_up() -> Project {
    let scenario = format!(
        "name = '{MARKUP}'\nfaults = ['drop-request', 'drop-reply']\n\
         [job.pay]\ncommand = 'sh pay.sh'\nenv = {{ MARKUP = '{MARKUP}' }}\n\
         [http.api]\nenv = 'API_URL'\n\
         [[http.api.route]]\nrequest = 'POST /<i>'\neffect = 'charge {{body.order}}'\n"
    );
    let script = "printf '%s\\033[2J\\001\\377\\n' \"$MARKUP\"\natmostonce point start\n\
                  pay() { curl -gfsS --data-urlencode \"order=$MARKUP\" \"$API_URL/<i>\"; }\npay || pay\n";
    let guard = format!(
        "[[guard]]\nname = '{MARKUP}'\nfile = 'note'\nfind = '<b>'\nreplace = '{MARKUP}'\ntest = 'cat note; ! grep -q img note'\n\
         [[guard]]\nname = 'missed {MARKUP}'\nfile = 'note'\nfind = '<b>'\nreplace = '<i>'\ntest = 'true'\n"
    );
    let project = Project::new();
    project
        .write("pay.toml", scenario)
        .write("pay.sh", script)
        .write("guards.toml", guard)
        .write("note", "<b>\n");
    project
}
