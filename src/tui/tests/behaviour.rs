use ratatui::style::Color;

use super::*;
use crate::tui::app::Effect;
use crate::tui::terminal::Request;

fn submitted(text: &str) -> Vec<Op> {
    vec![Op::Submit(Input::parse(text))]
}

#[test]
fn the_view_stays_put_while_scrolled_up() {
    let mut rig = Rig::new(60, 20);
    let before = rig.events([said(&format!("```\n{}", numbered(0..100)))]).key(KeyCode::PageUp).screen();
    for number in 100..400 {
        assert_eq!(rig.events([said(&numbered(number..number + 1))]).screen(), before);
    }
    assert!(rig.key(KeyCode::Esc).screen().contains("line 399."));
}

#[test]
fn streaming_and_resizing_end_as_if_the_text_had_come_at_once() {
    let text = [MARKDOWN, &numbered(0..9), "* a\n\n* b\n\nTitle\n===\n\n    indented\n\n10. x\n\n11. y"]
        .join("\n\n");
    let mut rig = Rig::new(70, 90);
    for (index, c) in text.chars().enumerate() {
        rig.events([said(&c.to_string())]);
        match index {
            100 | 300 => rig.resize(20, 5),
            150 | 320 => rig.resize(70, 90),
            _ => &mut rig,
        };
    }
    assert_eq!(rig.screen(), Rig::new(70, 90).events([said(&text)]).screen());
    (0..9).for_each(|number| assert_eq!(rig.screen().matches(&format!("line {number}.")).count(), 1));
}

#[test]
fn a_copy_equals_its_source() {
    let (heredoc, long) = ("cat <<'END'\n\tindented  \nEND", format!("echo {}", "word ".repeat(39)));
    let answer = format!("Run:\n\n```sh\n{heredoc}\n```\n");
    let mut rig = Rig::new(60, 20);
    rig.events([Event::CallStart(command(1, &long)), said(&answer)])
        .events([Copyable::Command, Copyable::Code, Copyable::Answer].map(|what| Event::Copy { what }));
    assert_eq!(
        rig.app.effects,
        [&long, heredoc, &answer].map(|text| Effect::Terminal(Request::Copy(text.to_string())))
    );
}

#[test]
fn a_paste_of_any_size_is_one_unsent_draft() {
    let mut rig = Rig::new(60, 20);
    assert!(
        rig.input(TerminalEvent::Paste("one\r\ntwo\r\nthree".into()))
            .screen()
            .contains("› one\n  two\n  three\n")
    );
    let huge = numbered(0..100_000);
    assert!(
        rig.input(TerminalEvent::Paste(huge.clone())).text("!").screen().contains("[text 1: 100000 lines")
    );
    assert_eq!(rig.sent(), []);
    assert_eq!(rig.text("\n").sent(), submitted(&format!("one\ntwo\nthree{huge}!")));
}

#[test]
fn editing_goes_by_whole_characters() {
    let mut rig = Rig::new(12, 20);
    rig.text("a👩‍👩‍👧e\u{301}測").key(KeyCode::Left).key(KeyCode::Backspace).key(KeyCode::Left).text("|");
    assert_eq!(rig.app.composer.text(), "a|👩‍👩‍👧測");
    rig.key(KeyCode::Delete).control('e').text("試測試測x");
    assert_eq!(rig.terminal.get_cursor_position().unwrap().x, 7);
    assert_eq!(rig.key(KeyCode::Up).text("^\n").sent(), submitted("a|測^試測試測x"));
}

#[test]
fn readline_keys_undo_and_history() {
    let mut rig = Rig::new(60, 20);
    assert_eq!(
        rig.text("one a/two")
            .control('w')
            .control('a')
            .control('y')
            .text(" ")
            .control('k')
            .control('_')
            .text("\n")
            .sent(),
        submitted("a/two one ")
    );
    rig.text("second\ndraft");
    rig.app.history = crate::tui::composer::history::InputHistory::new(rig.app.setup.history_file.clone());
    assert_eq!(rig.key(KeyCode::Up).key(KeyCode::Up).app.composer.text(), "a/two one");
    assert_eq!(rig.key(KeyCode::Down).key(KeyCode::Down).app.composer.text(), "draft");
    assert_eq!(rig.control('r').text("two\n").app.composer.text(), "a/two one");
}

#[test]
fn ctrl_c_clears_then_interrupts_then_quits() {
    let mut rig = Rig::new(60, 20);
    assert_eq!(rig.events([Event::Busy]).text("draft").control('c').sent(), []);
    assert_eq!(rig.control('c').control('c').sent(), [Op::Interrupt, Op::Submit(Input::parse("/quit"))]);
}

#[test]
fn file_names_complete_and_respect_gitignore() {
    let mut rig = Rig::new(60, 20);
    [(".gitignore", "*.o"), ("main.o", ""), ("main file.c", "")]
        .iter()
        .for_each(|(name, text)| std::fs::write(rig.folder.path().join(name), text).unwrap());
    rig.input(TerminalEvent::Paste("see @main".into()));
    while !rig.woken().app.suggestions.is_open() {}
    assert!(!rig.screen().contains("main.o"));
    assert_eq!(rig.key(KeyCode::Tab).text("now\n").sent(), submitted("see @\"main file.c\" now"));
}

#[test]
fn code_is_coloured_unless_colour_is_refused() {
    let mut rig = Rig::new(60, 20);
    let has_green = |rig: &mut Rig| {
        rig.events([]).terminal.backend().buffer().content.iter().any(|cell| cell.fg == Color::Green)
    };
    assert!(has_green(rig.events([said("```python\nx = 'text'\n```")]).woken()));
    rig.app.setup.no_color = true;
    assert!(rig.events([]).terminal.backend().buffer().content.iter().all(|cell| cell.fg == Color::Reset));
}

#[test]
fn the_picker_has_two_levels() {
    let mut rig = Rig::new(80, 20);
    assert_eq!(rig.events([Event::Menu(shells())]).text("a b\n").sent(), submitted("/shell wsl \"A b\""));
    let inside = Menu { title: "Shells in A b".into(), back: Some("/shell".into()), ..shells() };
    assert_eq!(rig.events([Event::Menu(inside.clone())]).key(KeyCode::Esc).sent(), submitted("/shell"));
    // A probe that ends after the user has left opens nothing.
    assert!(!rig.events([Event::MenuUpdate(inside)]).screen().contains("Shells in"));
}

#[test]
fn only_a_deliberate_key_answers_a_question() {
    let asked = |millis| {
        let mut rig = Rig::new(80, 20);
        rig.events([question(command(1, "x"))]).after(millis);
        rig
    };
    for (millis, typed) in
        [(0, "y\n"), (499, "\n"), (900, "yes 1 more thing\n"), (900, "and\n"), (900, "even\n")]
    {
        let mut rig = asked(millis);
        assert_eq!(rig.text(typed).after(5000).sent(), [], "{typed}");
        assert_eq!(rig.app.composer.text(), typed.trim_start());
    }
    let mut rig = asked(900);
    assert_eq!(rig.text("one\n\ntwo\n").after(5000).sent(), []);
    assert_eq!(rig.app.composer.text(), "one\ntwo\n");
    let mut rig = asked(900);
    rig.text("/diff\n").events([Event::QuestionClosed { id: 1 }]).after(5000);
    assert!(matches!(&rig.text("\n").sent()[..], [Op::Submit(Input::Slash(line))] if line.trim() == "/diff"));
    // A slow typist, who pauses before each key.
    assert_eq!(
        "okay\n"
            .chars()
            .fold(&mut asked(0), |rig, c| rig.after(2000).text(&c.to_string()))
            .after(2000)
            .sent(),
        []
    );
    let once = [Op::Answer { question: 1, answer: Answer::Once }];
    assert_eq!(asked(500).text("y").after(400).sent(), once);
    assert_eq!(asked(0).text("draft").after(500).key(KeyCode::Up).text("\n").sent(), once);
    // The key that answered one question does not answer the next.
    assert_eq!(asked(0).events([question(command(2, "y"))]).after(500).text("\n\n").sent(), once);
}

#[test]
fn it_rings_only_when_unfocused_and_never_wakes_when_idle() {
    let mut rig = Rig::new(80, 20);
    assert_eq!(rig.app.next_alarm(rig.now), None);
    rig.events([Event::Busy, question(command(1, "x"))]).after(500);
    assert_eq!((rig.app.next_alarm(rig.now), rig.app.effects.len()), (None, 0));
    rig.input(TerminalEvent::FocusLost)
        .events([question(command(2, "x"))])
        .after(10_000)
        .events([Event::Idle { outcome: Outcome::Done, refused: 0 }]);
    assert_eq!(rig.app.effects, [Effect::Terminal(Request::Bell), Effect::Terminal(Request::Bell)]);
}

#[test]
fn random_keys_pastes_events_and_resizes_never_panic() {
    use KeyCode::{
        Backspace, Char, Delete, Down, End, Enter, Esc, Home, Left, PageDown, PageUp, Right, Tab, Up,
    };
    let texts = [
        "",
        "word ",
        "測試",
        "👩‍👩‍👧",
        "e\u{301}",
        "\t",
        "\r\n",
        "\x1b[2J",
        "/s",
        "@",
        "!",
        "İ",
        "\u{200b}",
        "| a |\n|-|\n",
        "> - 1. ",
        "```rs\n",
        MARKDOWN,
    ];
    let keys = [Enter, Esc, Tab, Backspace, Delete, Left, Right, Up, Down, Home, End, PageUp, PageDown];
    for seed in 0..12 {
        let (mut rig, mut random) = (Rig::new(80, 24), fastrand::Rng::with_seed(seed));
        for id in 0..500 {
            let text = (0..random.usize(..4)).map(|_| texts[random.usize(..texts.len())]).collect::<String>();
            let modifiers =
                [KeyModifiers::NONE, KeyModifiers::NONE, KeyModifiers::CONTROL, KeyModifiers::ALT]
                    [random.usize(..4)];
            match random.u8(..30) {
                0..8 => {
                    rig.input(TerminalEvent::Key(KeyEvent::new(keys[random.usize(..keys.len())], modifiers)))
                }
                8..16 => rig.input(TerminalEvent::Key(KeyEvent::new(Char(random.lowercase()), modifiers))),
                16..20 => rig.input(TerminalEvent::Paste(text)),
                20..22 => rig.resize(random.u16(1..90), random.u16(1..30)),
                22..24 => rig.events([said(&text)]),
                24 => {
                    rig.events([Event::CallStart(command(id, &text)), ended(id, 1, &text), Event::ReplyEnd])
                }
                25 => rig.events([question(command(id, &text))]),
                26 => rig.events([Event::Menu(Menu { error: Some(text), ..shells() })]),
                27 => rig.events([
                    Event::User { text: text.clone() },
                    Event::Reasoning { text },
                    Event::ReplyDropped,
                ]),
                _ => rig.after(600).key(Esc),
            };
            assert!(!rig.screen().contains(|c: char| c.is_control() && c != '\n'));
        }
    }
}

#[test]
fn paging_a_question_skips_no_row() {
    for height in 5..12 {
        let mut rig = Rig::new(20, height);
        let mut seen = rig.events([question(command(1, &numbered(0..12)))]).screen();
        (0..20).for_each(|_| seen += &rig.key(KeyCode::PageDown).screen());
        (0..12).for_each(|number| assert!(seen.contains(&format!("line {number}.")), "{seen}"));
    }
}

#[test]
fn a_note_that_starts_with_no_is_whole() {
    let mut rig = Rig::new(80, 20);
    let sent = rig.events([question(command(1, "x"))]).after(500).text("no, do not\n").sent();
    assert_eq!(sent, [Op::Answer { question: 1, answer: Answer::No { note: Some("no, do not".into()) } }]);
}

#[test]
fn the_pager_follows_a_running_command_and_opens_over_a_question() {
    let output = |lines| Event::CallOutput { id: 1, text: numbered(lines), partial: String::new() };
    let mut rig = Rig::new(80, 20);
    rig.events([Event::CallStart(command(1, "x")), output(0..50)]).control('o');
    assert!(rig.events([output(50..90)]).screen().contains("line 89."));
    rig.key(KeyCode::Esc).events([ended(1, 0, &numbered(0..90)), question(command(2, "y"))]).after(500);
    assert!(rig.control('o').text("y").after(900).screen().contains("line 1."));
    assert!(rig.key(KeyCode::Esc).key(KeyCode::Enter).screen().contains("Run this"));
    assert_eq!(rig.sent(), []);
}

#[test]
fn search_reaches_folded_output_and_goes_forwards_in_the_pager() {
    let mut rig = Rig::new(80, 20);
    rig.events([Event::CallStart(command(1, "x")), ended(1, 0, &numbered(0..600)), said("Later.")]);
    assert!(!rig.control('f').text("line 45").screen().contains("not found"));
    assert!(rig.control('o').screen().contains("line 45."));
    assert!(rig.key(KeyCode::Enter).screen().contains("line 450."));
}

#[test]
fn help_opens_at_its_top_and_the_users_own_command_shows_more() {
    let mut rig = Rig::new(80, 24);
    let own = Call { by_user: true, ..command(1, "x") };
    assert!(rig.events([Event::CallStart(own), ended(1, 0, &numbered(0..15))]).screen().contains("line 0."));
    assert!(rig.events([Event::Help { text: numbered(100..130) }]).screen().starts_with("  line 100."));
}

#[test]
fn powershell_is_coloured_too() {
    let mut rig = Rig::new(60, 20);
    let screen =
        rig.events([said("```PowerShell\n# é\nif ($x) { gci 'C:\\' -Force }\n```")]).woken().screen();
    let (y, line) = screen.lines().enumerate().find(|(_, line)| line.contains("gci")).unwrap();
    let colour = |word| rig.terminal.backend().buffer()[(line.find(word).unwrap() as u16, y as u16)].fg;
    assert_eq!(
        ["if", "$x", "gci", "C:", "-Force"].map(colour),
        [Color::Magenta, Color::LightBlue, Color::LightBlue, Color::Green, Color::Reset]
    );
}

#[test]
fn a_cards_diff_uses_the_height_of_the_screen() {
    let diff = format!("@@ -0,0 +1,99 @@\n{}", numbered(0..99).replace("line", "+line"));
    let edit = Call {
        action: Action::Edit { path: "f".into(), diff, is_new: true, files: Vec::new() },
        ..command(1, "")
    };
    let mut rig = Rig::new(80, 24);
    let small = rig.events([Event::CallStart(edit)]).screen();
    assert!(small.contains("Edit f") && small.contains("line 12.") && small.contains("Ctrl-O"), "{small}");
    assert!(rig.resize(80, 55).screen().contains("line 43."));
}

#[test]
fn a_typed_git_diff_is_coloured() {
    let mut rig = Rig::new(60, 20);
    let typed = Call { by_user: true, ..command(1, "git diff") };
    rig.events([Event::CallStart(typed), ended(1, 0, "--- a/f\n@@ -1 +1 @@\n-Q\n+Z\n")]);
    let colour = |letter| {
        rig.terminal.backend().buffer().content.iter().find(|cell| cell.symbol() == letter).unwrap().fg
    };
    assert_eq!([colour("Q"), colour("Z")], [Color::Red, Color::Green]);
}

#[test]
fn a_childs_cards_come_before_its_report() {
    let delegate = Action::Tool { name: "Delegate".into(), detail: "look".into() };
    let screen = Rig::new(60, 20)
        .events([
            Event::CallStart(Call { action: delegate, ..command(1, "") }),
            Event::CallStart(Call { agent: Some("look".into()), ..command(2, "ls") }),
            ended(2, 0, "a listing"),
            ended(1, 0, "the report"),
        ])
        .screen();
    assert!(screen.find("a listing").unwrap() < screen.find("the report").unwrap(), "{screen}");
}

#[test]
fn a_long_line_of_a_diff_wraps_clear_of_its_number() {
    let diff = format!("@@ -0,0 +1 @@\n+{}end\n", "word ".repeat(7));
    let edit = Call {
        action: Action::Edit { path: "f".into(), diff, is_new: true, files: Vec::new() },
        ..command(1, "")
    };
    let screen = Rig::new(40, 20).events([Event::CallStart(edit)]).screen();
    assert!(screen.contains("│ + 1  word") && screen.contains("│      word end"), "{screen}");
}
