//! Programs in a view. Most tests run one script twice, in a view and on a plain copy of the files,
//! and want the same output from both. When the tests run as root, they are repeated as `nobody`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use atmostonce_sandbox::{Clock, Exit, Launch, Layout, Run, Substitute, View};
use tempfile::TempDir;

use crate::{line, rest, sh};

tests![
    a_shell_changes_files_by_any_path,
    folders_are_listed_moved_and_removed,
    calls_fail_as_they_would_on_the_real_files,
    a_descriptor_that_only_reads_changes_the_copy,
    programs_see_their_usual_paths,
    a_static_program_has_the_view,
    the_shim_never_shows_a_file_that_has_changed,
    a_static_program_that_was_built_in_the_view_does_without_the_shim,
    a_listing_by_full_path_shows_each_kind_of_change_in_a_view_and_its_branch,
    sockets_and_pipes_work_and_changes_are_noticed,
    python_git_and_sqlite_work,
    files_move_in_and_out_of_shared_folders,
    commands_share_a_view_and_branches_do_not,
    nothing_is_copied_to_read_or_remove_it,
    a_lock_holds_within_a_view_and_not_between_views,
    a_later_branch_reads_and_writes_one_copy,
    only_caches_are_kept_for_later_branches,
    changes_are_points_under_their_usual_names,
    a_change_that_cannot_be_redirected_fails,
    bundles_gain_the_authority,
    the_view_works_for_a_user_with_no_privilege,
];

const PROJECT: &str = "mkdir -p src/deep/a/b/c/d/e/f lib empty; echo one > one; echo two > two
    echo main > src/main; echo leaf > src/deep/a/b/c/d/e/f/leaf; echo more > src/deep/a/more
    echo x > lib/x; ln -s src inner; ln -s \"$PWD/two\" absolute; ln -s nowhere dangling
    echo fixed > fixed; chmod 444 fixed; touch -d @1000000000 . one src";
/// Prints all that can be seen of the files under the working folder.
const SURVEY: &str = "find . -printf '%p %y %m %l\\n' | sort; grep -r '' . | sort";
const AUTHORITY: &str = "-----BEGIN CERTIFICATE-----\nours\n-----END CERTIFICATE-----\n";

/// A project, beside a shared folder and those of its views.
struct Site {
    _dir: TempDir,
    top: PathBuf,
    /// Its shim looks at untouched files without the tracer.
    clock: Option<Clock>,
}

impl Site {
    fn new(more: &str) -> Site {
        let _dir = tempfile::tempdir().unwrap();
        let top = _dir.path().canonicalize().unwrap();
        let clock = Some(Clock::new().unwrap());
        let site = Site { _dir, top, clock };
        for folder in ["project", "shared"] {
            fs::create_dir(site.top.join(folder)).unwrap();
        }
        site.plainly(&format!("{PROJECT}\n{more}"));
        site
    }

    fn project(&self) -> PathBuf {
        self.top.join("project")
    }

    fn view_of(&self, private: &Path, name: &str) -> View {
        let substitute = |name: &str, even_if_missing| Substitute {
            name: name.into(),
            content: b"substitute\n".into(),
            even_if_missing,
        };
        let layout = Layout {
            stubs: Vec::new(),
            private: vec![private.into()],
            shared: vec![self.top.join("shared")],
            authority: Some(AUTHORITY.into()),
            substitutes: vec![substitute("cacerts", false), substitute("1a2b3c4d.0", true)],
        };
        View::new(&self.top.join(name), &layout).unwrap()
    }

    fn view(&self) -> View {
        self.view_of("/".as_ref(), "view")
    }

    fn branch(&self, view: &View, name: &str) -> View {
        view.branch(&self.top.join(name)).unwrap()
    }

    fn plainly(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", &format!("exec 2>&1; {script}")]);
        let output = command.current_dir(self.project()).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{printed}");
        printed.replace(self.top.to_str().unwrap(), "")
    }

    fn launch(&self, view: &View, script: &str) -> Launch {
        let mut launch = Launch {
            dir: self.project(),
            view: Some(view.clone()),
            merge_output: true,
            ..sh(&format!("set -e; {script}"))
        };
        self.clock
            .iter()
            .for_each(|clock| clock.prepare(&mut launch));
        launch
    }

    async fn run(&self, view: &View, script: &str) -> String {
        let (run, mut output) = Run::start(&self.launch(view, script)).await.unwrap();
        let printed = rest(&mut output.stdout).await;
        assert!(run.next_file_call().await.is_none());
        assert_eq!(run.exit(), Some(Exit::Code(0)), "{printed}");
        printed.replace(self.top.to_str().unwrap(), "")
    }

    /// With inodes and times of change, which nothing can put back.
    fn real_state(&self) -> String {
        self.plainly("find . -printf '%p %y %m %i %s %T@ %C@\\n' | sort")
    }
}

/// Tries the script with all files private, and with the project alone and no shim. Then reads the
/// outcome through a branch.
async fn behaves_as_on_real_files(setup: &str, script: &str) {
    let plain = Site::new(setup);
    let printed = plain.plainly(script);
    let files = plain.plainly(SURVEY);
    for is_all_private in [true, false] {
        let mut site = Site::new(setup);
        site.clock.take_if(|_| !is_all_private);
        let before = site.real_state();
        let private = is_all_private.then(|| "/".into());
        let view = site.view_of(&private.unwrap_or(site.project()), "view");
        assert_eq!(site.run(&view, script).await, printed);
        assert_eq!(site.run(&view, SURVEY).await, files);
        assert_eq!(site.run(&site.branch(&view, "next"), SURVEY).await, files);
        assert_eq!(site.real_state(), before);
        view.discard();
        assert!(!site.top.join("view").exists());
    }
}

fn python(code: &str) -> String {
    format!("python3 - <<'END'\nimport ctypes, fcntl, os, shutil, socket, sys\n{code}\nEND\n")
}

async fn a_shell_changes_files_by_any_path() {
    let script = "echo 1 >> one; echo 2 >> absolute; echo 3 > inner/main; echo 4 > dangling
        echo 5 > \"$PWD/src/../lib/new\"; (cd src/deep; echo 6 >> ../../lib/x; echo 7 > ./here)
        ln -s \"$PWD/src/deep/a\" ../shared/way; echo 8 >> ../shared/way/more
        ln one hard; echo 9 >> hard; chmod 600 two; truncate -s 2 src/deep/a/b/c/d/e/f/leaf
        ln -s \"$PWD/fixed\" mine; chmod u+w mine; echo 10 >> mine; stat -c %Y src";
    behaves_as_on_real_files("", script).await;
    let through_proc = "exec 7< one; echo 1 >> /dev/fd/7; echo 2 >> /proc/self/cwd/two
        chmod 600 src/main; touch -d @5 lib/x; stat -c %Y lib/x src; echo out > /dev/stdout";
    behaves_as_on_real_files("", &format!("({through_proc}) | cat")).await;
}

async fn folders_are_listed_moved_and_removed() {
    let many = "mkdir many; (cd many; seq -f 'a-rather-long-name-for-file-%g' 700 | xargs touch)";
    let script = "rm many/*-7; : > many/new; ls many | cksum; rm -r many src/deep; ls -a . src
        mkdir src/deep; ls src/deep; mv src moved; mkdir src; mv -T lib empty; mv one two
        rm inner; cp -a moved again; mv again/main one; test \"$(stat -c %Y src)\" -gt 1000000000";
    behaves_as_on_real_files(many, script).await;
    let code = "top = os.open('.', os.O_RDONLY); os.unlink('one', dir_fd=top)
os.mkdir('made', dir_fd=top); print(sorted(os.listdir(top)), os.stat('.').st_mtime > 1e9)
print(sorted((it.name, it.is_dir(follow_symlinks=False), it.is_symlink()) for it in os.scandir()))
os.rename('src/deep', 'made/deep'); assert os.path.samestat(os.fstat(top), os.stat('.'))
shutil.rmtree('src'); assert ctypes.CDLL(None).renameat2(top, b'lib', top, b'two', 2) == 0";
    behaves_as_on_real_files("", &python(code)).await;
}

async fn calls_fail_as_they_would_on_the_real_files() {
    let code = "os.symlink('loop', 'loop'); os.unlink('two')
for call in '''os.rmdir('src'); os.rmdir('one'); os.unlink('src'); os.unlink('two'); os.stat('two')
os.mkdir('src'); os.mkdir('one'); os.mkdir('two/x'); os.mkdir('one/x'); open('one', 'x')
open('dangling', 'x'); open('src', 'w'); open('loop', 'w'); open('one/'); os.unlink('one/')
os.rename('lib', 'src'); os.rename('one', 'src'); os.rename('lib', 'one'); os.rename('two', 'z')
os.rename('src', 'src/deep/x'); os.rmdir('empty/.'); os.rmdir('inner/'); os.link('one', 'fixed')
os.chmod('two', 0); os.chmod('', 0); os.readlink('one'); os.chdir('one'); open('fixed', 'a')
os.open('inner', os.O_WRONLY | os.O_NOFOLLOW); os.mkdir('x', dir_fd=99); open('closed/x', 'w')
os.unlink('closed/kept'); open('closed/kept', 'a'); os.execv('one', ['one']); os.mkdir('x' * 300)
os.rename('one', 'one'); os.rename('lib', 'lib')'''.replace('\\n', '; ').split('; '):
    try: eval(call); print(call)
    except OSError as error: print(call, error.strerror)";
    let closed = "mkdir closed; echo kept > closed/kept; chmod 555 closed";
    behaves_as_on_real_files(closed, &python(code)).await;
}

async fn a_descriptor_that_only_reads_changes_the_copy() {
    let code = "one = os.open('one', os.O_RDONLY); os.read(one, 1); os.fchmod(one, 0o600)
print(os.read(one, 9), os.get_inheritable(one), os.path.samestat(os.fstat(one), os.stat('one')))
os.utime(os.open('two', os.O_RDONLY), (5, 5)); print(os.stat('two').st_mtime)
os.fchmod(os.open('lib', os.O_RDONLY), 0o700); os.fchown(os.open('fixed', os.O_RDONLY), -1, -1)
try: os.setxattr(os.open('src/main', os.O_RDONLY), 'user.a', b'b'); print(os.listxattr('src/main'))
except OSError as error: print(error.strerror)
top = os.open('.', os.O_RDONLY)
unnamed = os.open('src', os.O_TMPFILE | os.O_WRONLY, 0o644); os.write(unnamed, b'late')
os.link(f'/proc/self/fd/{unnamed}', 'src/named', dst_dir_fd=top); print(os.open('lib/x', 0) - one)";
    behaves_as_on_real_files("", &python(code)).await;
}

async fn programs_see_their_usual_paths() {
    let old = "printf '#!%s/new/sh -e\\necho $0 $*' \"$PWD\" > old; chmod +x old";
    let script = r#"mkdir new; cp /bin/sh new/sh; cd new; /bin/pwd; realpath . ../inner/main
        ./sh -c 'readlink /proc/$$/exe /proc/self/cwd /dev/fd/3; :' 3> log; rm sh; ln -s /bin/sh sh
        printf '#!/bin/sh\necho "$0" "$@"; cat "$(dirname "$0")/../one"' > run; chmod +x run
        ./run a 'b c'; PATH="$PWD:$PATH" run; ../old d; chmod -x run; ./run 2> /dev/null || echo $?
        echo 'print(__file__)' > a.py; python3 a.py; mv ../new ../newer; /bin/pwd"#;
    behaves_as_on_real_files(old, script).await;
}

async fn a_static_program_has_the_view() {
    let script = r#"echo 'int main() { write(open("one", 1025), "1", 1); return unlink("two"); }' |
        cc -w -std=gnu17 -Wno-implicit-function-declaration -static -xc -
        env -i ./a.out; rm a.out"#;
    behaves_as_on_real_files("", script).await;
}

async fn the_shim_never_shows_a_file_that_has_changed() {
    let code = "def look():
    for name in '''one absolute src src/main inner/main lib/x new new/x new/../two src/deep/a/more
            moved/a/more arrived/inside alias/kept'''.split():
        path = os.getcwd() + '/' + name
        try: print(name, os.stat(path).st_mode, os.path.isdir(path) or open(path).read())
        except OSError as error: print(name, error.strerror)
look(); print(1, file=open('two', 'a')); os.remove('src/main'); os.chmod('src', 0o700)
os.mkdir('new'); os.rename('src/deep', 'moved'); os.rename('one', 'new/x'); look()
os.mkdir('../shared/made'); open('../shared/made/inside', 'w')";
    let arrive = "os.rename('../shared/made', 'arrived')";
    for last in [arrive, "os.symlink('lib', 'alias')"] {
        let script = python(&format!("{code}\n{last}; look()"));
        behaves_as_on_real_files(": > lib/kept", &script).await;
    }
}

async fn a_static_program_that_was_built_in_the_view_does_without_the_shim() {
    let site = Site::new("");
    let script = r#"echo 'int main() { char *getenv(); puts(getenv("LD_PRELOAD") ?: "none"); }' |
        cc -w -std=gnu17 -Wno-implicit-function-declaration -static -xc -; ./a.out"#;
    assert_eq!(site.run(&site.view(), script).await, "none\n");
}

async fn sockets_and_pipes_work_and_changes_are_noticed() {
    let code = "os.mkdir('d' * 90); unix = lambda *kind: socket.socket(socket.AF_UNIX, *kind)
for path in ['socket', 'd' * 90 + '/socket']:
    server = unix(); server.bind(path); server.listen()
    unix().connect(path); print(server.getsockname(), os.path.exists(path))
mailbox = unix(socket.SOCK_DGRAM); mailbox.bind('mailbox')
unix(socket.SOCK_DGRAM).sendto(b'hello', 'mailbox'); print(mailbox.recv(9))
pipe = os.open('pipe', os.O_RDONLY | os.O_NONBLOCK); os.write(os.open('pipe', os.O_WRONLY), b'hi')
print(os.read(pipe, 9)); c = ctypes.CDLL(None); events = c.inotify_init()
c.inotify_add_watch(events, b'lib', 0x100); open('lib/new', 'w')
print(os.read(events, 99)[16:19])";
    behaves_as_on_real_files("mkfifo pipe", &python(code)).await;
}

async fn python_git_and_sqlite_work() {
    let git = "git() { command git -c user.name=a -c user.email=a@b.test -c gc.auto=0 \"$@\"; }";
    let database = "import sqlite3; db = sqlite3.connect('db', isolation_level=None)";
    let create = python(&format!("{database}; db.execute('create table t (a)')"));
    let setup = format!(
        "{git}; rm absolute; git init -q; git add .; git commit -qm first
        echo 'name = 1' > old.py; {create}"
    );
    let program = python(&format!(
        "import sqlite3; reader = sqlite3.connect('file:db?mode=ro', uri=True)
count = lambda: print(reader.execute('select count(*) from t').fetchall()); count()
{database}; db.execute('insert into t values (1)'); count()
sys.dont_write_bytecode = False; sys.pycache_prefix = None
import old; print(len(os.listdir('__pycache__')))"
    ));
    let script = format!(
        "{git}; {program} rm -r __pycache__ db; echo 1 >> one; git mv src app; git add .
        git commit -qm second; git gc -q; git status -s; git log --format=%s; git checkout -q HEAD~
        rm -rf .git"
    );
    behaves_as_on_real_files(&setup, &script).await;
}

async fn files_move_in_and_out_of_shared_folders() {
    let code = "os.rename('src', '../shared/src'); os.rename('../shared/src/main', 'two')
os.link('one', '../shared/one'); print('1', file=open('../shared/one', 'a'))
print(os.listdir('../shared/src'))";
    behaves_as_on_real_files("", &python(code)).await;
    let site = Site::new("");
    let script = "echo real > ../shared/note; echo private > ../beside";
    site.run(&site.view(), script).await;
    let real = site.plainly("ls ..; cat ../shared/note");
    assert_eq!(real, "project\nshared\nview\nreal\n");
    // A folder above a private one would take the user's files with it.
    let view = site.view_of(&site.project().join("src/deep"), "narrow");
    assert!(site.run(&view, "! mv src moved").await.contains("busy"));
}

async fn commands_share_a_view_and_branches_do_not() {
    let site = Site::new("");
    let origin = site.view();
    let migrate = "echo migrated >> one; rm two; mkdir made; echo a > made/a";
    site.run(&origin, migrate).await;
    let first = site.branch(&origin, "first");
    let waiting = "test -e lib/x; echo ready; until test -e go; do sleep 0.01; done; ls lib made";
    let (_run, mut output) = Run::start(&site.launch(&first, waiting)).await.unwrap();
    assert_eq!(line(&mut output).await, "ready");
    let script = "echo first >> one; rm lib/x made/a; echo new > two; : > go";
    site.run(&first, script).await;
    assert_eq!(rest(&mut output.stdout).await, "lib:\n\nmade:\n");
    let real = first.real_path(&site.project().join("one")).unwrap();
    assert_eq!(fs::read_to_string(real).unwrap(), "one\nmigrated\nfirst\n");
    let second = site.branch(&origin, "second");
    let seen = site.run(&second, "cat one lib/x made/a; test ! -e two");
    assert_eq!(seen.await, "one\nmigrated\nx\na\n");
}

async fn nothing_is_copied_to_read_or_remove_it() {
    let site = Site::new("");
    let script = "cat lib/x; : > lib/new; ls -lR; rm one src/main; mv lib/new two; ls -lR";
    site.run(&site.view(), script).await;
    let stored = site.plainly("find ../view/files -type f -printf '%f\\n'");
    assert_eq!(stored, "two\n");
}

async fn a_lock_holds_within_a_view_and_not_between_views() {
    let site = Site::new("");
    let origin = site.view();
    let hold = python(
        "fcntl.flock(os.open('one', os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
fcntl.flock(os.open('lib', os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
fcntl.lockf(os.open('two', os.O_RDONLY), fcntl.LOCK_SH); print('held', flush=True)
import signal; signal.pause()",
    );
    let record = python("fcntl.lockf(os.open('two', os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)");
    let probe = format!(
        "for name in one lib; do flock -n $name echo free || echo taken; done
        ({record}) 2> /dev/null && echo free || echo taken"
    );
    let first = site.branch(&origin, "first");
    let second = site.branch(&origin, "second");
    let (_run, mut output) = Run::start(&site.launch(&first, &hold)).await.unwrap();
    assert_eq!(line(&mut output).await, "held");
    assert_eq!(site.run(&first, &probe).await, "taken\n".repeat(3));
    assert_eq!(site.run(&second, &probe).await, "free\n".repeat(3));
    assert_eq!(site.plainly(&probe), "free\n".repeat(3));
}

async fn a_later_branch_reads_and_writes_one_copy() {
    let site = Site::new("");
    let origin = site.view();
    let lock = "exec 9< two; flock 9; (exec 8< two; flock -n 8) || echo taken";
    let script = format!("{lock}; exec 7< $PWD/one; echo more >> one");
    let first = site.branch(&origin, "first");
    assert_eq!(site.run(&first, &script).await, "taken\n");
    let script = format!("{script}; cat <&7; sleep 100");
    let launch = site.launch(&site.branch(&origin, "second"), &script);
    let (_run, mut output) = Run::start(&launch).await.unwrap();
    for expected in ["taken", "one", "more"] {
        assert_eq!(line(&mut output).await, expected);
    }
    assert_eq!(site.plainly("flock -n two echo free"), "free\n");
}

async fn a_listing_by_full_path_shows_each_kind_of_change_in_a_view_and_its_branch() {
    let site = Site::new(
        "for d in 1 2 3 4 5 6; do mkdir d$d; touch d$d/a; done; cd d6; seq 900 | xargs touch",
    );
    let list = r#"for d in d?; do echo $d $(ls "$PWD/$d"); done; rm -r "$PWD/d6"; ls "$PWD""#;
    let change = "touch d1/new; rm d2/a; mv d3/a d4/b; ln -s a d5/link";
    let view = site.view();
    site.run(&view, change).await;
    let seen = site.run(&site.branch(&view, "next"), list).await;
    assert_eq!(site.run(&view, list).await, seen);
    assert_eq!(seen, site.plainly(&format!("{change}; {list}")));
}

async fn only_caches_are_kept_for_later_branches() {
    let site = Site::new("mkdir lib/cache; echo stale > lib/cache/old");
    let view = site.view();
    let caches = "rm lib/cache/old; mkdir src/cache; echo warm | tee lib/cache/a > src/cache/b
        mkdir built; echo warm | tee built/CACHEDIR.TAG > built/c";
    let others = "echo 1 >> one; rm -r two src/deep; mkdir -p new/cache; chmod 700 src";
    site.run(&view, &format!("{caches}; {others}")).await;
    view.keep_only(&["cache"]).unwrap();
    let seen = site.run(&site.branch(&view, "next"), SURVEY).await;
    assert_eq!(seen, site.plainly(&format!("{caches}; {SURVEY}")));
}

async fn changes_are_points_under_their_usual_names() {
    let site = Site::new("");
    let script = "echo 1 >> inner/main; mkdir out; cd out; echo 2 > a; mv a ../src/b
        rm ../src/deep/a/more 2> /dev/null || cat ../src/deep/a/more";
    let mut launch = site.launch(&site.view(), script);
    launch.watch = vec!["inner".into(), "out".into()];
    let (run, mut output) = Run::start(&launch).await.unwrap();
    let mut seen = Vec::new();
    while let Some(call) = run.next_file_call().await {
        let path = call.path.display();
        seen.push(format!("{:?} {} {path}", call.operation, call.folder));
        if call.path.ends_with("more") {
            call.fail();
        }
    }
    let expected = "Create 0 main, Write 0 main, Create 1 , Create 1 a, Write 1 a, Rename 0 b, \
        Remove 0 deep/a/more";
    assert_eq!(seen.join(", "), expected);
    assert_eq!(rest(&mut output.stdout).await, "more\n");
}

async fn a_change_that_cannot_be_redirected_fails() {
    let site = Site::new("");
    let before = site.real_state();
    let view = site.view();
    // The layer cannot be made.
    fs::write(site.top.join("view/files"), "").unwrap();
    let script = "exec 2> /dev/null; for change in 'echo >> one' ': > new' 'rm two' 'mv lib moved' \
        'chmod 0 one' 'mkdir made' 'rmdir empty'; do ! sh -c \"$change\" || echo $change; done";
    assert_eq!(site.run(&view, script).await, "");
    assert_eq!(site.real_state(), before);
}

async fn bundles_gain_the_authority() {
    let roots = AUTHORITY.replace("ours", "theirs");
    let site = Site::new(&format!(
        "printf %s '{roots}' | tee lib/cacert.pem lib/api.ca.crt lib/other.pem > lib/cacerts
        echo text > cert.pem; ln -s lib/other.pem roots.pem"
    ));
    let view = site.view();
    let both = format!("{roots}\n{AUTHORITY}");
    for path in ["lib/cacert.pem", "lib/api.ca.crt", "roots.pem"] {
        let script = format!("cat $PWD/{path}; stat -Lc %s {path}");
        let expected = format!("{both}{}\n", both.len());
        assert_eq!(site.run(&view, &script).await, expected);
    }
    let script = "cat lib/other.pem cert.pem $PWD/lib/cacerts $PWD/src/1a2b3c4d.0
        test ! -e cacerts; test ! -e src/cacert.pem; test -L roots.pem";
    let expected = format!("{roots}text\nsubstitute\nsubstitute\n");
    assert_eq!(site.run(&view, script).await, expected);
    let system = "cat /etc/ssl/certs/ca-certificates.crt /etc/ssl/cert.pem 2> /dev/null | tail -3";
    assert_eq!(site.run(&view, system).await, AUTHORITY);
}

async fn the_view_works_for_a_user_with_no_privilege() {
    const NOBODY: u32 = 65534;
    if !nix::unistd::geteuid().is_root() {
        // A folder of another user's allows no more in the view than it really does.
        let site = Site::new("");
        let script = "! touch /etc/new 2> /dev/null; test ! -e /etc/new -a ! -w /etc";
        assert_eq!(site.run(&site.view(), script).await, "");
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let program = dir.path().join("tests");
    // By another process: a child forked while this one had the copy open would keep it busy.
    let mut copy = Command::new("cp");
    copy.arg(std::env::current_exe().unwrap()).arg(&program);
    assert!(copy.status().unwrap().success());
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin");
    command
        .arg("view::")
        .uid(NOBODY)
        .gid(NOBODY)
        .current_dir("/");
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let all_passed = format!("ok. {} passed", tests().len());
    assert!(printed.contains(&all_passed), "{printed}");
}
