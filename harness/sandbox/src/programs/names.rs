//! Finds the script, module or package that an interpreter or a launcher is told to run.
//!
//! Wrappers such as `env`, `sh -c`, `timeout` and `uv run` need no entry for a program that is
//! installed, since they go on to execute it.

/// How to find the script among a runner's arguments: it is the first word that is none of these.
struct Runner {
    names: &'static str,
    /// The words after which it runs something. If it has any, it runs nothing without one.
    subcommands: &'static str,
    /// Options that take the next word.
    valued: &'static str,
    /// Options with which the code is not in a file.
    inline: &'static str,
}

const fn runner(
    names: &'static str,
    subcommands: &'static str,
    valued: &'static str,
    inline: &'static str,
) -> Runner {
    Runner {
        names,
        subcommands,
        valued,
        inline,
    }
}

const NODE: &str = "-r --require --import --loader --experimental-loader -C --conditions \
    --env-file --env-file-if-exists --tsconfig --project --disable-warning --redirect-warnings \
    --title --inspect-port --input-type --unhandled-rejections --dns-result-order --watch-path \
    --diagnostic-dir --report-dir --cpu-prof-dir --heap-prof-dir --icu-data-dir --openssl-config \
    --max-http-header-size --allow-fs-read --allow-fs-write";
const JAVA: &str = "-cp -classpath --class-path -p --module-path --upgrade-module-path \
    --add-opens --add-exports --add-reads --add-modules --limit-modules --patch-module \
    --enable-native-access --source";
const DOTNET: &str = "--runtimeconfig --depsfile --additionalprobingpath --additional-deps \
    --fx-version --roll-forward";
const COVERAGE: &str = "--rcfile --source --include --omit --data-file --context --concurrency \
    --debug";
const NPM: &str = "-p --package --registry --prefix --cache -w --workspace";
const UV: &str = "--from --with --with-editable --with-requirements -p --python --directory \
    --project --index --index-url --default-index --env-file --extra --group --package --spec";

const PYTHONS: &str = "python pypy";
/// Python's modules that run a script or a module in their own process.
const PYTHON_TOOLS: &str = "coverage cProfile profile pdb";
const SHELLS: &str = "sh bash dash ash ksh zsh";
/// These take a file with no subcommand too.
const DIRECT: &str = "bun deno dotnet";

const RUNNERS: [Runner; 17] = [
    runner(PYTHONS, "", "-W -X --check-hash-based-pycs", "-c"),
    runner("coverage", "run", COVERAGE, ""),
    runner("cProfile profile", "", "-o --outfile -s --sort", ""),
    runner("pdb", "", "-c --command", ""),
    runner(SHELLS, "", "-o +o -O --rcfile", "-c -s"),
    runner("node nodejs tsx ts-node", "", NODE, "-e --eval -p --print"),
    runner("ruby", "", "-I -r -C -E", "-e"),
    runner("perl", "", "-I", "-e -E"),
    runner("php", "", "-c -d", "-r"),
    runner("java", "", JAVA, ""),
    runner("dotnet", "exec", DOTNET, ""),
    runner("deno", "run", "-c --config --import-map", ""),
    runner("bun", "run x", "--cwd -r --preload", "-e --eval"),
    runner("npx bunx pnpx", "", NPM, "-c --call"),
    runner("npm pnpm yarn", "exec x dlx", NPM, "-c --call"),
    runner("uvx", "", UV, ""),
    runner("uv pipx poetry", "run", UV, ""),
];

/// What a runner is told to run.
#[derive(Debug, PartialEq)]
pub(crate) struct Script {
    /// The names that it goes by. The first is the word itself.
    pub names: Vec<String>,
    /// Its place among the arguments.
    pub index: usize,
}

/// The script, and then the one that it runs in turn, as in `python -m coverage run till.py`.
/// `arguments` come after the program's own name, and are read only as far as is needed.
pub(crate) fn scripts(program: &str, arguments: impl Iterator<Item = String>) -> Vec<Script> {
    let mut arguments = arguments.enumerate();
    let Some(first) = script(program, &mut arguments) else {
        return Vec::new();
    };
    let tool = first.names[0].rsplit('/').next();
    let tool = tool.filter(|tool| has(PYTHONS, family(program)) && has(PYTHON_TOOLS, tool));
    let second = tool.and_then(|tool| script(tool, &mut arguments));
    [first].into_iter().chain(second).collect()
}

fn has(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

/// Without the version, as in `python3.12`.
fn family(program: &str) -> &str {
    program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

fn script(program: &str, arguments: &mut impl Iterator<Item = (usize, String)>) -> Option<Script> {
    let family = family(program);
    let runner = RUNNERS.iter().find(|runner| has(runner.names, family))?;
    let is_python = has(PYTHONS, family) || has(PYTHON_TOOLS, family);
    let mut runs = runner.subcommands.is_empty();
    let mut is_module = false;
    while let Some((index, word)) = arguments.next() {
        let is_any_of = |options| match has(SHELLS, family) {
            true => is_among_a_shells(options, &word),
            false => is_among(options, &word),
        };
        if word == "-" || is_any_of(runner.inline) {
            return None;
        } else if is_any_of(runner.valued) {
            arguments.next();
        } else if let Some(module) = word
            .strip_prefix("-m")
            .filter(|it| is_python && !it.is_empty())
        {
            return Some(of_module(module, index));
        } else if word.starts_with(['-', '+']) {
            is_module |= is_python && is_any_of("-m");
        } else if is_module {
            return Some(of_module(&word, index));
        } else if !runs && has(runner.subcommands, &word) {
            runs = true;
        } else if runs || word.contains('.') && has(DIRECT, family) {
            let mut names = vec![word.clone(), without_version(&word).to_owned()];
            names.extend(implied_endings(family, &word).map(|ending| format!("{word}{ending}")));
            return Some(Script { names, index });
        } else if word != "tool" {
            return None;
        }
    }
    None
}

/// What a runner adds to a word to find its file, as in `node till`.
fn implied_endings(family: &str, word: &str) -> impl Iterator<Item = &'static str> {
    let extension = word.rsplit_once('.').map_or("", |(_, extension)| extension);
    let endings = match family {
        _ if has("js cjs mjs ts cts mts", extension) => "",
        "node" | "nodejs" => ".js /index.js",
        "tsx" | "ts-node" => ".ts .js /index.ts /index.js",
        _ => "",
    };
    endings.split_whitespace()
}

/// A shell's short option may be anywhere in a cluster, as in `sh -ce` and `bash -eo pipefail`.
fn is_among_a_shells(options: &str, word: &str) -> bool {
    let cluster = word.strip_prefix('-').filter(|it| !it.starts_with('-'));
    let mut letters = cluster.unwrap_or_default().chars();
    has(options, word) || letters.any(|letter| has(options, &format!("-{letter}")))
}

/// A short option may be the last of a few letters, as in `python -uc`.
fn is_among(options: &str, word: &str) -> bool {
    let letters = word.strip_prefix('-').unwrap_or_default();
    let is_cluster = (2..=4).contains(&letters.len())
        && !letters.starts_with(['W', 'X', 'm', 'r', 'M'])
        && letters.bytes().all(|byte| byte.is_ascii_alphabetic());
    options.split_whitespace().any(|option| {
        let is_last = option.len() == 2 && letters.ends_with(&option[1..]);
        option == word || (is_cluster && is_last)
    })
}

fn of_module(module: &str, index: usize) -> Script {
    let path = module.replace('.', "/");
    let names = vec![module.to_owned(), format!("{path}.py")];
    Script { names, index }
}

/// As in `@acme/till@1.2`, `npm:till` and `till[cli]==1.2`.
fn without_version(package: &str) -> &str {
    let package = package.strip_prefix("npm:").unwrap_or(package);
    let mut marks = package.match_indices(['@', '=', '[', '<', '>', '~']);
    let end = marks.find(|(at, _)| *at > 0 && !package[*at..].contains('/'));
    &package[..end.map_or(package.len(), |(at, _)| at)]
}

#[cfg(test)]
mod tests {
    fn names(line: &str) -> Option<(usize, String)> {
        let mut words = line.split(' ').map(str::to_owned);
        let mut script = super::scripts(&words.next().unwrap(), words).pop()?;
        script.names.dedup();
        Some((script.index, script.names.join(" ")))
    }

    #[test]
    fn the_script_is_found_past_a_runners_options() {
        for (line, index, expected) in [
            ("python3.12 -u -W error till.py -c", 3, "till.py"),
            ("python -Wonce till.py", 1, "till.py"),
            ("python -um shop.till x", 1, "shop.till shop/till.py"),
            ("python -mtill", 0, "till till.py"),
            ("bash -euo pipefail ship.sh", 2, "ship.sh"),
            ("node --require ts a/till.js", 2, "a/till.js"),
            ("java -Xmx1g -jar till.jar", 2, "till.jar"),
            ("npx -y @acme/till@1.2", 1, "@acme/till@1.2 @acme/till"),
            ("npm exec -- till", 2, "till"),
            ("uvx --from shop till==1", 2, "till==1 till"),
            ("uv --directory shop tool run till", 4, "till"),
            ("bun till.ts", 0, "till.ts"),
            ("node till", 0, "till till.js till/index.js"),
            ("node --disable-warning X till.js", 2, "till.js"),
            ("java --add-opens a/b=C -jar till.jar", 3, "till.jar"),
            ("dotnet till.dll", 0, "till.dll"),
            ("dotnet exec --depsfile a.json till.dll", 3, "till.dll"),
            ("deno -A till.ts", 1, "till.ts"),
            ("python -m coverage run --omit a till.py", 5, "till.py"),
            ("python -m cProfile -o a -m till", 5, "till till.py"),
            ("python -m coverage report", 1, "coverage coverage.py"),
            ("coverage run -m till", 2, "till till.py"),
            ("bash --norc -euxvo pipefail ship.sh", 3, "ship.sh"),
        ] {
            assert_eq!(names(line), Some((index, expected.to_owned())), "{line}");
        }
    }

    #[test]
    fn a_word_that_is_not_run_is_no_script() {
        for line in [
            "cat till.py",
            "sh -ec till",
            "sh -ce make&&./bin/till",
            "bash -euxvc till",
            "bash -se till",
            "deno fmt till.ts",
            "python -c pass till.py",
            "python - till.py",
            "npm install till",
            "uv pip install till",
            "node --version",
        ] {
            assert_eq!(names(line), None, "{line}");
        }
    }
}
