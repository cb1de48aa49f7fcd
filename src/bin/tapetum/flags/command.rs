//! The command line as a report shows it.

use regex::Regex;

/// This process's command, less the flags that say where its results go, so that it can be run again as it is.
/// A report is made to be passed on, so a URL loses its password and its query, which may hold a token.
pub fn repeatable() -> String {
    let secrets = Regex::new(r"(?i)(https?://)(?:[^/]*@)?([^?#]*).*").expect("the pattern is valid");
    let mut arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    let mut words = vec!["tapetum".to_owned()];
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--out" => drop(arguments.next()),
            "--overwrite" | "--resume" => {}
            _ if argument.starts_with("--out=") => {}
            _ => words.push(secrets.replace(&argument, "$1$2").into_owned()),
        }
    }
    shlex::try_join(words.iter().map(String::as_str)).expect("no argument holds a null byte")
}
