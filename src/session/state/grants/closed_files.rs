//! Notices a shell command that lists the sandbox's empty folder. It gets no error that could name the files grant.

const COMMANDS: [&str; 6] = ["ls", "ll", "find", "tree", "dir", "du"];

pub fn lists_working_folder(source: &str) -> bool {
    let is_shell_cell = source.starts_with("%%bash") || source.starts_with("%%sh");
    let lists = |line: &str| {
        let line = line.trim();
        let marked = line.strip_prefix(['!', '%']);
        let is_command = marked.is_some() || is_shell_cell || line == "ls" || line.starts_with("ls -");
        let is_listing = |command: &str| {
            let mut words = command.split_whitespace();
            words.next().is_some_and(|word| COMMANDS.contains(&word))
                && !words.any(|word| word.starts_with(['/', '~', '$', '{']))
        };
        is_command && marked.unwrap_or(line).split([';', '&', '|']).any(is_listing)
    };
    source.lines().any(lists)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_listing_of_the_working_folder_counts() {
        for source in ["!ls", "ls", "x = 1\n!pwd && ls -la", "%%bash\nfind . -name x"] {
            assert!(lists_working_folder(source), "{source}");
        }
        for source in ["ls = 1", "!ls /tmp", "!echo ls", "find (x)"] {
            assert!(!lists_working_folder(source), "{source}");
        }
    }
}
