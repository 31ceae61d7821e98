//! Splitting a script into statements. Sent whole, it could be one transaction, which some
//! statements refuse to be in, and an error would have no line.

use atmostonce_sql::{Lexer, Nesting, Syntax, Token};

use crate::error::Error;

/// How a server's own client reads a script.
pub(crate) struct Client {
    pub syntax: Syntax,
    /// The command of the client's own that this line starts with, and its length. The second
    /// argument is the line's first word, in lower case.
    pub command: for<'a> fn(&'a str, &str) -> Option<(Command<'a>, usize)>,
    /// It writes a dump that is UTF-8 text.
    pub dump_command: &'static str,
}

pub(crate) enum Command<'a> {
    /// Chooses this database, or keeps the present one.
    Use(Option<String>),
    /// The same, in a new session.
    Connect(Option<String>),
    Delimiter(Option<&'a str>),
    /// It changes nothing in the database.
    Ignored,
}

#[derive(Debug, Default)]
pub(crate) struct Script {
    pub statements: Vec<Statement>,
    /// The database that it chooses.
    pub database: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Statement {
    pub line: usize,
    pub sql: String,
    /// The rows that follow `COPY ... FROM stdin`.
    pub data: Option<String>,
    /// It comes after a [`Command::Connect`].
    pub in_new_session: bool,
}

/// An error comes with its line.
pub(crate) fn split(client: &Client, text: &str) -> Result<Script, (usize, Error)> {
    let mut reader = Reader {
        syntax: client.syntax,
        rest: text,
        line: 1,
        delimiter: ";",
        has_connected: false,
    };
    let mut script = Script::default();
    while reader.skip_to_statement() {
        let line = reader.line;
        reader
            .read_into(&mut script, client)
            .map_err(|error| (line, error))?;
    }
    Ok(script)
}

impl Script {
    fn choose(&mut self, name: Option<String>) -> Result<(), Error> {
        let Some(name) = name else { return Ok(()) };
        let first = self.database.get_or_insert_with(|| name.clone());
        if *first == name {
            return Ok(());
        }
        Err(Error::new(format!(
            "a schema may use one database, and this one uses {first} and {name}"
        ))
        .hint("Give each database a file and a link of its own."))
    }
}

struct Reader<'a> {
    syntax: Syntax,
    rest: &'a str,
    line: usize,
    delimiter: &'a str,
    /// Since the last statement.
    has_connected: bool,
}

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        self.line += taken.matches('\n').count();
        taken
    }

    /// Returns whether there is one.
    fn skip_to_statement(&mut self) -> bool {
        loop {
            self.take(self.rest.len() - self.rest.trim_start().len());
            let mut lexer = Lexer::new(self.rest.as_bytes(), self.syntax);
            if !lexer.skip_blank_or_comment() {
                return !self.rest.is_empty();
            }
            self.take(lexer.offset());
        }
    }

    /// Reads one statement, or one command of the client's.
    fn read_into(&mut self, script: &mut Script, client: &Client) -> Result<(), Error> {
        let first = self.rest.lines().next().unwrap_or_default();
        let word = first.chars().take(32).take_while(|c| !" \t`".contains(*c));
        let word: String = word.flat_map(char::to_lowercase).collect();
        let Some((command, length)) = (client.command)(first, &word) else {
            if word.starts_with('\\') {
                return Err(
                    Error::new(format!("{word} is a command of the client, not SQL"))
                        .hint("Run the file with that client, as the link's `migrate` command."),
                );
            }
            script.statements.extend(self.statement());
            return Ok(());
        };
        self.take(length);
        self.has_connected |= matches!(command, Command::Connect(_));
        match command {
            Command::Use(name) | Command::Connect(name) => script.choose(name)?,
            Command::Delimiter(Some(delimiter)) => self.delimiter = delimiter,
            Command::Delimiter(None) => return Err(Error::new("DELIMITER names no delimiter")),
            Command::Ignored => {}
        }
        Ok(())
    }

    fn statement(&mut self) -> Option<Statement> {
        let line = self.line;
        let (length, copies_in) = self.measure_statement();
        let sql = self.take(length).trim_end().to_string();
        self.take(self.delimiter.len().min(self.rest.len()));
        let data = copies_in.then(|| self.rows_to_copy());
        (!sql.is_empty()).then(|| Statement {
            line,
            sql,
            data,
            in_new_session: std::mem::take(&mut self.has_connected),
        })
    }

    /// Its length without the delimiter, and whether rows follow it.
    fn measure_statement(&self) -> (usize, bool) {
        let text = self.rest.as_bytes();
        let is_delimiter = |at: usize| text[at..].starts_with(self.delimiter.as_bytes());
        let mut lexer = Lexer::new(text, self.syntax);
        let is_copy = Lexer::new(text, self.syntax)
            .next()
            .is_some_and(|it| it.is("copy"));
        let mut nesting = Nesting::default();
        let mut after_from = false;
        let mut copies_in = false;
        loop {
            let start = lexer.offset();
            if is_delimiter(start) && (self.delimiter != ";" || nesting.is_outermost()) {
                return (start, copies_in);
            }
            if lexer.skip_filler() {
                continue;
            }
            let Some(token) = lexer.next() else {
                return (start, copies_in);
            };
            // To the server `end$$` is one word, and `1$$` too.
            let is_bare = matches!(token, Token::Word(_)) || text[start].is_ascii_digit();
            let mut signs = (start..lexer.offset()).filter(|at| !text[*at].is_ascii_alphanumeric());
            if is_bare && let Some(end) = signs.find(|at| is_delimiter(*at)) {
                return (end, copies_in);
            }
            nesting.read(token);
            copies_in |= is_copy && after_from && token.is("stdin") && nesting.is_outermost();
            after_from = token.is("from");
        }
    }

    fn rows_to_copy(&mut self) -> String {
        self.take_line();
        let lines = self.rest.split_inclusive('\n');
        let lines = lines.take_while(|line| line.trim_end() != "\\.");
        let rows = self.take(lines.map(str::len).sum());
        self.take_line();
        rows.into()
    }

    fn take_line(&mut self) {
        self.take(self.rest.find('\n').map_or(self.rest.len(), |at| at + 1));
    }
}
