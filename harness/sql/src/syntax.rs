//! How servers differ in quoting and in comments. A server's link and its engine choose the same.

#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    /// A backslash escapes the next character of a string. A session's settings can change this.
    pub backslashes: bool,
    /// A name without quotes stands for itself in lower case.
    pub folds_names: bool,
    /// They quote names. Double quotes then follow the rules of strings.
    pub backticks: bool,
    /// `$tag$ ... $tag$`, `$1`, and `e'...'`, in which a backslash always escapes.
    pub extended_strings: bool,
    pub nested_comments: bool,
    /// `#` starts a comment.
    pub hash_comments: bool,
    /// `--` starts a comment only before a blank, so that `5--1` is arithmetic.
    pub dashes_need_blank: bool,
    /// The server runs what is inside `/*!80000 ... */`.
    pub executable_comments: bool,
    /// The bytes that end a comment of one line.
    pub line_ends: &'static [u8],
}

impl Syntax {
    /// The SQL standard's, with more ways to write a string.
    pub const STANDARD: Syntax = Syntax {
        backslashes: false,
        folds_names: true,
        backticks: false,
        extended_strings: true,
        nested_comments: true,
        hash_comments: false,
        dashes_need_blank: false,
        executable_comments: false,
        line_ends: b"\r\n",
    };

    /// That of the servers which quote names with backticks.
    pub const BACKTICKED: Syntax = Syntax {
        backslashes: true,
        folds_names: false,
        backticks: true,
        extended_strings: false,
        nested_comments: false,
        hash_comments: true,
        dashes_need_blank: true,
        executable_comments: true,
        line_ends: b"\n",
    };
}
