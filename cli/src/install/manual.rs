//! Man pages and shell completions, made from the definition of the command line.

use clap::CommandFactory;
use clap_complete::Shell;
use std::io;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/vktape"),
    (Shell::Zsh, "zsh/site-functions/_vktape"),
    (Shell::Fish, "fish/vendor_completions.d/vktape.fish"),
];

/// Each file's path under a data folder, and its contents.
pub fn files() -> io::Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    for (shell, path) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut crate::Command::command(), "vktape", &mut script);
        files.push((path.into(), script));
    }
    let mut root = crate::Command::command().disable_help_subcommand(true);
    root.build();
    for command in std::iter::once(&root).chain(root.get_subcommands()) {
        let page = clap_mangen::Man::new(command.clone()).source(concat!("vktape ", env!("CARGO_PKG_VERSION")));
        let mut text = Vec::new();
        page.render(&mut text)?;
        files.push((format!("man/man1/{}", page.get_filename()), text));
    }
    Ok(files)
}
