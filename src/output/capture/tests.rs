use proptest::prelude::*;

use super::*;

fn capture(chunks: &[&[u8]], terminal: Option<Size>) -> Capture {
    let mut capture = Capture::new(Encoding::default(), terminal, None, 0);
    chunks.iter().for_each(|chunk| capture.feed(chunk));
    capture.finish(true);
    capture
}

fn cleaned(bytes: &[u8]) -> String {
    capture(&[bytes], None).excerpt()
}

#[test]
fn shows_what_a_person_would_have_seen() {
    let cases: [(&[u8], &str); 14] = [
        (b"1/3\r2/3\r\x1b[K\x1b[32m3/3\x1b[0m\nok\r\n", "3/3\nok\n"),
        (b"hello\rab", "abllo"),
        (b"long line\r\x1b[2Kshort\n", "short\n"),
        (b"wait |\x08/\x08-\x08done\n", "wait done\n"),
        (b"a\x1b]52;c;aGk=\x07b\x1b]0;title\x1b\\c\x1b[2Jd\x1b(Be", "abcde"),
        (b"\x1b]0;never ends\nkept\n", "\nkept\n"),
        (b"a\0b\xffc", "a␀b\u{fffd}c"),
        ("é©\u{9b}31m測\u{fe0f}".as_bytes(), "é©31m測\u{fe0f}"),
        ("測試\rx".as_bytes(), "x試"),
        (b"\xef\xbb\xbfbom", "bom"),
        (b"cut \xe6\xb8", "cut \u{fffd}"),
        (b"50%\x1b[1G\x1b[K99%", "99%"),
        (b"\x1b[2Aa 1\nb 1\n\x1b[2Aa 2\nb 2\n\x1b[2A\x1b[Ja 3\nb 3\n", "a 3\nb 3\n"),
        (b"tab\tstays", "tab\tstays"),
    ];
    for (bytes, expected) in cases {
        assert_eq!(cleaned(bytes), expected, "{:?}", String::from_utf8_lossy(bytes));
    }
}

#[test]
fn binary_is_summarised_and_the_text_around_it_kept() {
    let bytes = [b"before\n", &[0; 4000][..], b"\nafter\n"].concat();
    assert_eq!(cleaned(&bytes), "before\n[binary output, 4014 bytes in all, not shown]\nafter\n");
    let names = "src/some/file.rs\0".repeat(50);
    assert_eq!(cleaned(names.as_bytes()), names.replace('\0', "␀"));
}

#[test]
fn long_output_keeps_its_true_start_and_end() {
    let text: String = (0..100_000).map(|n| format!("{n}\n")).collect();
    let excerpt = cleaned(text.as_bytes());
    let (head, rest) = excerpt.split_once("[… ").unwrap();
    let (left_out, tail) = rest.split_once(" left out …]\n").unwrap();
    assert!(text.starts_with(head) && head.ends_with('\n') && head.len() > 7000);
    assert!(text.ends_with(&format!("\n{tail}")) && tail.len() > 20_000);
    assert_eq!(left_out, byte_size((text.len() - head.len() - tail.len()) as u64));
}

#[test]
fn a_full_log_is_bounded_and_ends_with_the_true_end() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let mut capture = Capture::new(Encoding::default(), None, Some(path.clone()), 100_000);
    capture.feed(b"short\n");
    assert!(!path.exists());
    (0..1000).for_each(|_| capture.feed("line\n".repeat(1000).as_bytes()));
    capture.feed(b"the end");
    capture.finish(true);
    let log = std::fs::read_to_string(&path).unwrap();
    assert!(log.starts_with("short\nline\n") && log.ends_with("line\nthe end") && log.len() < 130_000);
    drop(capture);
    assert!(!path.exists());
}

#[test]
fn other_encodings_are_named_not_guessed() {
    for (label, bytes, text) in
        [("cp437", &b"\x82\xc4"[..], "é─"), ("CP850", b"\x9d", "Ø"), ("shift_jis", b"\x93\xfa", "日")]
    {
        let mut capture = Capture::new(label.to_owned().try_into().unwrap(), None, None, 0);
        bytes.chunks(1).for_each(|byte| capture.feed(byte));
        assert_eq!(capture.excerpt(), text);
    }
}

#[test]
fn a_terminal_keeps_what_scrolled_off_and_rejoins_wrapped_lines() {
    let lines: Vec<_> = (0..30).map(|n| format!("{n}:{}", "x".repeat(n))).collect();
    let written = lines.join("\r\n") + "\r\n";
    assert_eq!(capture(&[written.as_bytes()], Some(Size::new(5, 10))).excerpt(), lines.join("\n"));
}

#[test]
fn a_search_sees_across_reads_and_only_past_the_mark() {
    let folder = tempfile::tempdir().unwrap();
    let mut capture = Capture::new(Encoding::default(), None, Some(folder.path().join("log")), 0);
    capture.log_from_here(1 << 20);
    let mut cursor = Cursor::default();
    capture.feed(b"one\n");
    assert!(!capture.search("one\ntwo", &mut cursor).run());
    capture.feed(b"two\n>>> ");
    assert!(capture.search("one\ntwo", &mut cursor).run());
    capture.mark();
    assert!(!capture.search(">>>", &mut Cursor::default()).run());
    capture.feed(b"1\n>>> ");
    assert!(capture.search(">>>", &mut Cursor::default()).run());
}

fn pieces() -> impl Strategy<Value = Vec<u8>> {
    let fixed = [
        "\n", "\r", "\x08", "\x1b", "\x1b[K", "\x1b[2K", "\x1b[2A", "\x1b[B", "\x1b[J", "\x1b[31m",
        "\x1b]0;", "\x07", "\0", "é", "測", "🙂", "word ",
    ];
    let piece = prop_oneof![
        20 => prop::sample::select(fixed.to_vec()).prop_map(|text| text.as_bytes().to_vec()),
        4 => prop::collection::vec(any::<u8>(), 0..8),
        1 => (0..3000usize, "[x測\n]{1,3}").prop_map(|(count, text)| text.repeat(count).into_bytes()),
    ];
    prop::collection::vec(piece, 0..120).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn output_does_not_depend_on_how_it_was_split(bytes in pieces(), size in 1..700usize, tty in prop::bool::weighted(0.2)) {
        let terminal = tty.then(Size::default);
        let whole = capture(&[&bytes], terminal).excerpt();
        prop_assert_eq!(&capture(&bytes.chunks(size).collect::<Vec<_>>(), terminal).excerpt(), &whole);
        prop_assert!(!whole.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
    }
}

/// Lines as a build prints them, and now and then something that is more than a line.
fn build_log() -> impl Strategy<Value = String> {
    let usual = prop::sample::select(
        &["ok\r\n", "\r\n", "twelve wide!\r\n", "gap  ", "\x1b[1;31mred\x1b[0m", "\x1b[m"][..],
    );
    let odd = prop::sample::select(
        &[
            "\x1b[7m",
            "\x1b[2A",
            "\x1b[K",
            "\x1b[2;3r",
            "\x1b[1;3r",
            "\x1b[r",
            "\x1b]0;",
            "\x1b[?1049h",
            "\x1b[",
            "\r",
            "\n",
            "\t",
            "測",
        ][..],
    );
    prop::collection::vec(prop_oneof![30 => usual, 1 => odd], 0..80).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn the_shortcuts_for_a_flood_change_nothing(pieces in [build_log(), build_log()]) {
        let size = Size { rows: 4.try_into().unwrap(), cols: 12.try_into().unwrap() };
        for terminal in [None, Some(size)] {
            let seen = |length| {
                let mut capture = Capture::new(Encoding::default(), terminal, None, 0);
                pieces.iter().flat_map(|piece| piece.as_bytes().chunks(length)).for_each(|chunk| capture.feed(chunk));
                (capture.excerpt(), capture.drawing())
            };
            prop_assert_eq!(seen(usize::MAX), seen(1));
        }
    }
}
