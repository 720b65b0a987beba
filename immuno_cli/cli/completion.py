"""Tab completion for the shell that the command is run from."""

from pathlib import Path

import click
import shellingham
from click.shell_completion import get_completion_class

from immuno_cli.cli.messages import say

# Where the script goes, and the line that a start-up file needs in order to find it.
_PLACES = {
    "bash": (".bash_completions/immuno.sh", ".bashrc", "source ~/.bash_completions/immuno.sh"),
    "zsh": (".zfunc/_immuno", ".zshrc", "fpath+=~/.zfunc; autoload -Uz compinit; compinit"),
    "fish": (".config/fish/completions/immuno.fish", "", ""),
}


def complete(app: click.Command, install: bool) -> None:
    try:
        shell = shellingham.detect_shell()[0].replace("pwsh", "powershell")
    except shellingham.ShellDetectionFailure:
        shell = "this shell"
    if not (kind := get_completion_class(shell)):
        raise click.ClickException(
            f"there is no completion for {shell}; only for Bash, Zsh, fish and PowerShell"
        )
    script = kind(app, {}, "immuno", "_IMMUNO_COMPLETE").source()
    if not install:
        print(script)
        return
    if shell not in _PLACES:
        raise click.ClickException("in PowerShell, run: immuno --show-completion >> $PROFILE")
    path, start_up, line = _PLACES[shell]
    (Path.home() / path).parent.mkdir(parents=True, exist_ok=True)
    (Path.home() / path).write_text(script)
    if start_up:
        with (Path.home() / start_up).open("a+b") as stream:
            stream.seek(0)
            stream.write(b"" if line.encode() in stream.read() else f"\n{line}\n".encode())
    say(f"wrote ~/{path}; completion works in each new shell")
