//! The screen in a real terminal: a shell in a private tmux server.

use super::*;

pub struct Terminal<'a> {
    world: &'a World,
}

impl<'a> Terminal<'a> {
    /// Runs `before sandbook arguments` in a shell, which stays afterwards.
    pub fn run(world: &'a World, before: &str, arguments: &str) -> Option<Self> {
        installed("tmux")?;
        let terminal = Self { world };
        let settings = world.write("tmux.conf", "set -s escape-time 0\nset -s set-clipboard on\nset -g status off");
        let shell = "PS1='shell> ' exec bash --norc --noprofile";
        terminal.tmux(&["-f", settings.to_str().unwrap(), "new-session", "-d", "-x", "120", "-y", "40", shell]);
        let program = shlex::try_quote(env!("CARGO_BIN_EXE_sandbook")).unwrap();
        terminal.shows("shell>").types(&format!("clear; {before} {program} {arguments}")).keys("Enter");
        Some(terminal)
    }

    pub fn open(world: &'a World, arguments: &str) -> Option<Self> {
        let terminal = Self::run(world, "", arguments)?;
        terminal.shows("Ctrl+P");
        Some(terminal)
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        self.world.program("tmux").arg("-uS").arg(self.world.path("tmux.sock")).args(arguments).exits(0)
    }

    /// In tmux's spelling, with spaces between.
    pub fn keys(&self, keys: &str) -> &Self {
        for key in keys.split(' ') {
            self.tmux(&["send-keys", key]);
            if key == "Escape" {
                // Or the next key would be read as Alt with that key.
                std::thread::sleep(Duration::from_millis(200));
            }
        }
        self
    }

    pub fn types(&self, text: &str) -> &Self {
        self.tmux(&["send-keys", "-l", "--", text]);
        self
    }

    pub fn pastes(&self, text: &str) -> &Self {
        self.tmux(&["set-buffer", "--", text]);
        self.tmux(&["paste-buffer", "-dp"]);
        self
    }

    pub fn runs(&self, code: &str) -> &Self {
        self.pastes(code).keys("C-r")
    }

    /// Presses a key for a question, once that has been in sight long enough to take it.
    #[track_caller]
    pub fn answers(&self, key: &str) -> &Self {
        let is_ready = |text: String| text.contains("Alt+Y") && !text.contains("one moment");
        assert!(comes_true(|| is_ready(self.text())), "no question takes keys:\n{}", self.text());
        self.keys(key)
    }

    pub fn chooses(&self, command: &str) -> &Self {
        self.keys("C-p").types(command).keys("Enter")
    }

    pub fn text(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// The random port in the title does not count, since it could pass for a cell's result.
    fn has(&self, part: &str) -> bool {
        let text = self.text();
        let address = text.lines().next().and_then(|title| title.split(' ').find(|word| word.ends_with("/mcp")));
        text.replacen(address.unwrap_or_default(), "", 1).contains(part)
    }

    #[track_caller]
    pub fn shows(&self, part: &str) -> &Self {
        assert!(comes_true(|| self.has(part)), "no {part:?} on screen:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn hides(&self, part: &str) -> &Self {
        assert!(comes_true(|| !self.has(part)), "{part:?} stays on screen:\n{}", self.text());
        self
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let _ = self.world.program("tmux").arg("-S").arg(self.world.path("tmux.sock")).arg("kill-server").output();
    }
}
