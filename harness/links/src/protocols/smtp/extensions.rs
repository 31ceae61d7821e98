//! What the answer to EHLO offers. A program's settings are for its real server, so the link offers
//! STARTTLS and a login itself, whatever an upstream does.

use super::reply::Reply;

/// A client that picks for itself takes CRAM-MD5 first, and then never shows its password, which
/// the link could not hide. Most of those pass over the name in lower case, which RFC 4954 allows.
const LOGINS: &str = "AUTH PLAIN LOGIN XOAUTH2 OAUTHBEARER cram-md5";

/// Each changes how a message or its replies are framed, in a way that the link does not follow.
const UNSPOKEN: [&str; 5] = ["CHUNKING", "BINARYMIME", "BURL", "PRDR", "ATRN"];

fn keyword(line: &str) -> String {
    let word = line.split([' ', '=']).next().unwrap_or_default();
    word.to_ascii_uppercase()
}

pub(super) fn offers(hello: &Reply, extension: &str) -> bool {
    let mut offered = hello.lines().into_iter().skip(1);
    hello.is_success() && offered.any(|line| keyword(&line) == extension)
}

/// The server's answer as the client is to see it.
pub(super) fn for_client(hello: Reply, is_secured: bool) -> Reply {
    if !hello.is_success() {
        return hello;
    }
    let original = hello.lines();
    let is_kept = |(at, line): &(usize, &String)| {
        let keyword = keyword(line);
        *at == 0 || !(UNSPOKEN.contains(&&*keyword) || is_secured && keyword == "STARTTLS")
    };
    let kept = original.iter().enumerate().filter(is_kept);
    let mut lines: Vec<&str> = kept.map(|(_, line)| line.as_str()).collect();
    if !is_secured && !offers(&hello, "STARTTLS") {
        lines.push("STARTTLS");
    }
    if !offers(&hello, "AUTH") {
        lines.push(LOGINS);
    }
    if lines == original {
        return hello;
    }
    // The first line is the server's name, and no client looks for an extension there.
    if lines[0].is_empty() {
        lines[0] = "localhost";
    }
    Reply::new(hello.status, &lines.join("\n"))
}
