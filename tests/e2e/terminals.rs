//! The model at the keyboard of a TTY job.

use serde_json::json;

use crate::support::*;

fn tty(command: &str) -> Step {
    run(command).with(json!({"tty": true}))
}

fn write(arguments: serde_json::Value) -> Step {
    call("check_async_tasks", json!({"action": "write"})).with(arguments)
}

#[test]
#[ignore = "needs python3"]
fn a_repl_returns_at_its_prompt_with_each_answer_whole_and_once() {
    let model = Model::start([
        tty("python3 -q"),
        write(json!({"input": "import time; time.sleep(1); print('slow', 'answer')\n"})),
        write(json!({"input": "print(*range(100), sep='\\n')", "keys": ["Enter"]})),
        write(json!({"input": "time.sleep(600)\n", "timeout_seconds": 0.5})),
        write(json!({"keys": ["Ctrl-C"]})),
        call("check_async_tasks", json!({"action": "peek"})),
        write(json!({"keys": ["Ctrl-D"]})),
    ]);
    has!(Scene::trusting(&model).env("PYTHON_BASIC_REPL", "1").exec().stderr, "slow answer");
    let results = model.results();
    has!(results[0], ">>>", "Waiting for input, as job_");
    has!(results[1], "slow answer\n>>>", "It is waiting for input");
    has!(results[2], &(0..100).map(|n| format!("\n{n}")).collect::<String>(); ! "slow answer");
    has!(results[3], "Timed out: it did not ask for more input");
    has!(results[4], "KeyboardInterrupt");
    has!(results[5], "(no new output)"; ! "KeyboardInterrupt");
    has!(results[6]; ! ": running");
}

#[test]
fn a_command_that_pauses_is_not_taken_to_be_asking() {
    let results = results_of(
        &[],
        [
            tty("echo working; sleep 1; printf 'Name: '; read name; sleep 1; echo hi $name"),
            write(json!({"input": "Ada\n"})),
        ],
    );
    has!(results[0], "working\nName:", "Waiting for input");
    has!(results[1], "hi Ada", "Exit Code: 0"; ! "working");
}

#[test]
#[ignore = "needs vi"]
fn a_full_screen_has_no_padding_and_shows_its_cursor() {
    let model = Model::start([
        tty("vi f"),
        write(json!({"keys": ["j", "A", "!", "Esc"]})),
        write(json!({"keys": ["Esc", ":wq", "Enter"]})),
    ]);
    let scene = Scene::trusting(&model);
    scene.write("f", "one\ntwo\nthree\n");
    scene.exec();
    let results = model.results();
    has!(results[0], "one\ntwo\nthree\n~\n~\n", "[cursor at row 1, column 1]");
    assert!(results[0].len() < 450, "{}", results[0]);
    has!(results[1], "two!\n", "row 2, column 4");
    assert_eq!(scene.read("f"), "one\ntwo!\nthree\n");
}

#[test]
#[ignore = "needs python3"]
fn a_menu_shows_its_highlight_and_takes_arrows_in_its_own_cursor_mode() {
    let menu = "import curses
def main(screen):
    chosen, key = 0, 0
    while key != 10:
        for row, item in enumerate(['a long first item', 'b', 'c']):
            screen.addstr(row, 0, item, curses.A_REVERSE if row == chosen else 0)
        key = screen.getch()
        chosen += key == curses.KEY_DOWN
    return chosen
print('chose', curses.wrapper(main))";
    let model = Model::start([
        tty("python3 menu.py"),
        write(json!({"keys": ["Down", "Down"]})),
        write(json!({"keys": "Enter"})),
    ]);
    let scene = Scene::trusting(&model);
    scene.write("menu.py", menu);
    scene.exec();
    has!(model.results()[0], "highlighted in row 1: \"a long first item\"");
    has!(model.results()[1], "highlighted in row 3: \"c\""; ! "in row 1");
    has!(model.results()[2], "chose 2");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs gpg and pinentry-curses"]
fn a_signed_commit_finds_the_terminal_for_its_passphrase() {
    let scene = Scene::new();
    scene.sh("gpg -q --batch --passphrase dummy-phrase --quick-gen-key test@example.invalid ed25519 sign 2>/dev/null; gpgconf --kill gpg-agent
        echo 'pinentry-program /usr/bin/pinentry-curses' >~/.gnupg/gpg-agent.conf
        git init -q; git config user.email test@example.invalid; git config user.name test; git config user.signingkey test@example.invalid");
    let mut tui = scene.tui();
    tui.keys("/tty git commit -S --allow-empty -m signed; gpgconf --kill gpg-agent\r")
        .wait_for("Passphrase:");
    tui.burst("dummy-phrase\r").wait_for("Ask anything");
    has!(scene.sh("git cat-file commit HEAD"), "gpgsig");
}
