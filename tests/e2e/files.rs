//! The file tools.

use serde_json::json;

use crate::support::*;

pub fn read(path: &str) -> Step {
    call("read_file", json!({"path": path}))
}

pub fn write(path: &str, content: &str) -> Step {
    call("write_file", json!({"path": path, "content": content}))
}

pub fn edit(path: &str, old: &str, new: &str) -> Step {
    call("edit_file", json!({"path": path, "old": old, "new": new}))
}

/// The file's bytes afterwards, and the last result.
fn change(before: &[u8], steps: impl IntoIterator<Item = Step>) -> (Vec<u8>, String) {
    let model = Model::start(steps);
    let scene = Scene::trusting(&model);
    let path = scene.write("f", before);
    scene.exec();
    assert_eq!(scene.files("work").len(), 1);
    (std::fs::read(path).unwrap(), model.results().pop().unwrap())
}

#[test]
fn an_edit_alters_no_byte_outside_its_match() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let cases: [(&[u8], &[u8]); 5] = [
        (b"a\none\ntwo\nz", b"a\n1\n2\n3\nz"),
        (b"a\r\none\r\ntwo\r\nz\r\n", b"a\r\n1\r\n2\r\n3\r\nz\r\n"),
        (b"a\none\r\ntwo\r\nz\n", b"a\n1\r\n2\r\n3\r\nz\n"),
        (b"\xef\xbb\xbfone\ntwo caf\xe9\xff", b"\xef\xbb\xbf1\n2\n3 caf\xe9\xff"),
        (&utf16("\u{feff}🙂one\r\ntwo"), &utf16("\u{feff}🙂1\r\n2\r\n3")),
    ];
    for (before, after) in cases {
        assert_eq!(change(before, [edit("f", "one\ntwo", "1\n2\n3")]).0, after);
    }
    assert_eq!(change(b"a\r\nb\r\nc", [edit("f", "\nb\r\n", "")]).0, b"ac");
    assert_eq!(
        change(b"\xef\xbb\xbfold\r\n", [read("f"), write("f", "new\nlines\n")]).0,
        b"\xef\xbb\xbfnew\r\nlines\r\n"
    );
}

#[test]
fn a_match_must_be_exact_and_unique() {
    let text = b"fn main() {\n\tlet total = 1;\n}\nx\nx\naaa";
    let cases = [
        (
            edit("f", "fn main() {\n    let total = 1;", "y"),
            "The nearest text, from line 1, is:\nfn main() {\n\tlet total = 1;",
        ),
        (edit("f", "x\n", "y"), "more than once (lines 4, 5)"),
        (edit("f", "aa", "y"), "more than once"),
        (edit("f", "", "y"), "must not be empty"),
        (edit("g", "x", "y"), "g does not exist"),
        (write("f", "y"), "Read it with read_file"),
    ];
    for (step, message) in cases {
        let (after, result) = change(text, [step]);
        assert_eq!(after, text);
        has!(result, message);
    }
    assert_eq!(change(b"x x", [edit("f", "x", "xx").with(json!({"all": true}))]).0, b"xx xx");
}

#[test]
fn a_change_made_since_the_model_read_the_file_is_never_overwritten() {
    for step in [write("f", "the model's"), edit("f", "o", "the model's").with(json!({"all": true}))] {
        let model = Model::start([read("f")]);
        let scene = Scene::trusting(&model);
        let path = scene.write("f", "old");
        model.add([Step::then(move |_| {
            std::fs::write(path, "old, and the user's own").unwrap();
            step
        })]);
        scene.exec();
        assert_eq!(scene.read("f"), "old, and the user's own");
        has!(model.results()[1], "has changed since you read it");
    }
}

#[test]
fn reading_is_paged_and_bounded() {
    let model = Model::start([
        read("lines"),
        read("lines").with(json!({"offset": 4999, "limit": 5})),
        read("lines").with(json!({"offset": 6000})),
        read("wide"),
        read("binary"),
        read("huge"),
        read("."),
    ]);
    let scene = Scene::asking(&model);
    scene.write("lines", (1..=5000).map(|n| format!("{n}\r\n")).collect::<String>());
    scene.write("wide", "é".repeat(1 << 20));
    scene.write("binary", [0; 100]);
    std::fs::File::create(scene.work.join("huge")).unwrap().set_len(65 << 20).unwrap();
    scene.exec();
    let results = model.results();
    assert!(
        results[0].starts_with("1\n2\n")
            && results[0].ends_with("keep]\n[lines 1-2000 of 5000; continue with offset 2001]")
    );
    assert_eq!(results[1], "4999\n5000\n[the lines end in CRLF, which the file tools keep]\n");
    assert!(results[3].len() < 9000);
    for (result, expected) in results[2..].iter().zip([
        "has 5000 lines",
        "more on this line",
        "is binary",
        "limit of 64 MiB",
        "it is a folder",
    ]) {
        has!(result, expected);
    }
}

#[test]
#[cfg(unix)]
fn a_write_keeps_permissions_and_links() {
    let model = Model::start([
        edit("soft", "old", "new"),
        edit("hard", "old", "n"),
        write("a/b/made", "x"),
        read("fifo"),
    ]);
    let scene = Scene::trusting(&model);
    scene.sh("echo old >script; chmod 751 script; ln -s script soft; echo old >twin; ln twin hard; mkfifo fifo; touch usual");
    scene.exec();
    assert_eq!(
        scene.sh("cat script twin; readlink soft; ls -l script | cut -c1-10"),
        "new\nn\nscript\n-rwxr-x--x\n"
    );
    assert_eq!(scene.sh("ls -l a/b/made | cut -c1-10"), scene.sh("ls -l usual | cut -c1-10"));
    has!(model.results()[3], "not a regular file");
}

#[test]
fn a_write_never_destroys_what_the_model_has_not_seen() {
    let (after, result) = change(b"caf\xe9\nx=1\n", [read("f"), write("f", "caf\u{fffd}\nx=2\n")]);
    assert_eq!(after, b"caf\xe9\nx=1\n");
    has!(result, "not UTF-8");
    let (after, result) = change(b"a\nunread\n", [edit("f", "a\n", "b\n"), write("f", "c")]);
    assert_eq!(after, b"b\nunread\n");
    has!(result, "Read it with read_file");
    has!(change(b"a\r\n", [read("f"), write("f", "a\n")]).1, "Nothing changed");
}

#[test]
#[cfg(target_os = "linux")]
fn an_edit_keeps_the_access_control_list() {
    const NAME: &str = "system.posix_acl_access";
    // A version, then tag, rights and ID for the owner, a named user, the group, the mask and others.
    let user = rustix::process::getuid().as_raw();
    let entries =
        [(1u16, 6u16, u32::MAX), (2, 6, user), (4, 0, u32::MAX), (16, 6, u32::MAX), (32, 0, u32::MAX)];
    let mut list = 2u32.to_le_bytes().to_vec();
    list.extend(entries.iter().flat_map(|(tag, rights, id)| {
        [&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat()
    }));
    let scene = Scene::trusting(&Model::start([edit("f", "old", "new")]));
    let path = scene.write("f", "old");
    xattr::set(&path, NAME, &list).unwrap();
    scene.exec();
    assert_eq!((scene.read("f"), xattr::get(path, NAME).unwrap()), ("new".into(), Some(list)));
}

#[test]
fn brackets_in_a_files_text_are_not_nesting() {
    let text = "\"[{\\".repeat(500);
    assert_eq!(change(b"", [write("f", &text)]).0, text.as_bytes());
}

#[test]
fn a_file_is_replaced_only_once_all_of_it_has_been_seen() {
    let long: String = (1..=3000).map(|n| format!("{n}\n")).collect();
    let page = |offset: u32| read("f").with(json!({"offset": offset}));
    let (after, result) = change(long.as_bytes(), [page(1), write("f", "x")]);
    has!(result, "lines 2001-3000 are missing");
    assert_eq!(after, long.as_bytes());
    has!(change(b"a\nb\n", [read("f").with(json!({"limit": 1})), write("f", "x")]).1, "not seen all");
    has!(change("x".repeat(9000).as_bytes(), [read("f"), write("f", "x")]).1, "not seen all");
    assert_eq!(change(long.as_bytes(), [page(2001), page(1), write("f", "x")]).0, b"x");
}

#[test]
fn a_cut_marker_is_never_written() {
    for marker in [
        "[… 1.0 KiB more on this line …]",
        "[… 312 B left out …]",
        "[lines 1-2 of 9; continue with offset 3]",
    ] {
        let (after, result) = change(b"a\n", [edit("f", "a", marker)]);
        has!(result, "must not be written");
        assert_eq!(after, b"a\n");
    }
}

#[test]
fn replacing_everywhere_on_one_long_line_works_and_has_a_bounded_result() {
    let line = "ab".repeat(500_000);
    let everywhere = |new: &str| [edit("f", "a", new).with(json!({"all": true}))];
    assert_eq!(change(line.as_bytes(), everywhere("\n")).0, line.replace('a', "\n").as_bytes());
    let (after, result) = change(line.as_bytes(), everywhere(&"x".repeat(10_000)));
    has!(result, "larger than the limit of 64 MiB");
    assert_eq!(after, line.as_bytes());
}

#[test]
fn several_edits_are_made_in_order_or_not_at_all() {
    let edits = |list: serde_json::Value| call("edit_file", json!({"path": "f", "edits": list}));
    let good = json!([{"old": "a", "new": "b", "all": true}, {"old": "b\nb", "new": "c"}]);
    assert_eq!(
        change(b"a\r\na\r\n", [edits(good)]),
        (b"c\r\n".to_vec(), "Changed f (+1 -2 lines). Its CRLF line endings were kept.".into())
    );
    let (bytes, result) =
        change(b"a\n\tb\n", [edits(json!([{"old": "a", "new": "x"}, {"old": "  b", "new": "y"}]))]);
    assert_eq!(bytes, b"a\n\tb\n");
    has!(result, "none of the 2 edits was made. In edit 2", "a tab where your text has a space");
}

#[test]
#[cfg(unix)]
fn a_unique_match_is_applied_to_a_changed_file_which_still_cannot_be_replaced() {
    let steps = || [read("f"), run("echo 'a more' >>f"), edit("f", "b", "c")];
    assert_eq!(change(b"a\nb\n", steps()).0, b"a\nc\na more\n");
    has!(change(b"a\nb\n", steps().into_iter().chain([write("f", "new")])).1, "Read it with read_file");
    let all = edit("f", "a", "z").with(json!({"all": true}));
    has!(change(b"a\nb\n", [read("f"), run("echo a >>f"), all]).1, "has changed since");
}

#[test]
fn a_missing_file_offers_near_names() {
    let model = Model::start([read("config.yml"), edit("src/parser.rs", "a", "b"), read("zebra")]);
    let scene = Scene::trusting(&model);
    scene.write("config.yaml", "");
    scene.write("lib/parser.rs", "");
    scene.exec();
    let results = model.results();
    has!(results[0], "These do: config.yaml");
    has!(results[1].replace('\\', "/"), "These do: lib/parser.rs");
    has!(results[2]; ! "These do");
}

#[test]
fn other_agents_names_and_loose_types_are_understood_unless_ambiguous() {
    let model = Model::start([
        call(
            "edit_file",
            json!({"file_path": "sub/f", "old_string": "a", "new_string": "b", "replace_all": "True"}),
        ),
        call("edit_file", json!({"path": "sub/f", "edits": r#"[{"old_string": "c", "new_string": "d"}]"#})),
        call("read_file", json!({"file_path": "sub/f", "offset": "2", "limit": 2.0})),
        call(
            "run_shell_command",
            json!({"cmd": "echo 2", "workdir": "sub", "timeout_ms": 50000, "run_in_background": "false"}),
        ),
        run("echo").with(json!({"timeout": 5000})),
        run("echo").with(json!({"cwd": "a", "workdir": "b"})),
    ]);
    let scene = Scene::trusting(&model);
    scene.write("sub/f", "a\na\nc\n");
    scene.exec();
    let results = model.results();
    assert_eq!(results[2], "b\nd\n");
    has!(results[3], "Exit Code: 0", "sub");
    has!(results[4], "`timeout` has no unit. Use `timeout_seconds`");
    has!(results[5], "`dir_path` is given twice");
    has!(model.last().body["tools"].to_string(); ! "file_path", "apply_patch");
}

#[test]
fn crlf_is_mentioned_and_blobs_are_left_out() {
    has!(change(b"#!/bin/sh\r\n", [read("f")]).1, "the lines end in CRLF");
    has!(change(b"a\r\n", [read("f"), write("f", "b\n")]).1, "CRLF line endings were kept");
    let notebook = format!(
        "{{\n \"image/png\": \"{}\",\n \"source\": \"plot()\"\n}}\n",
        "iVBORw0KGgo+/\\n".repeat(5000)
    );
    let page = change(notebook.as_bytes(), [read("f")]).1;
    assert_eq!(page, "{\n \"image/png\": \"[… 73 KiB of base64 left out …]\",\n \"source\": \"plot()\"\n}\n");
    has!(change(notebook.as_bytes(), [read("f"), write("f", &page)]).1, "you have not seen all");
}

#[test]
fn an_apply_patch_command_is_applied_as_edits() {
    let patch = |body: &str| {
        run(&format!("cd sub && apply_patch <<'EOF'\n*** Begin Patch\n{body}*** End Patch\nEOF\n"))
    };
    let changes = "*** Add File: new/a\n+$HOME\n*** Update File: old\n*** Move to: moved\n@@\n one\n-two\n+2\n*** Delete File: gone\n";
    let model = Model::start([patch(&format!("{changes}*** Update File: other\n-absent\n")), patch(changes)]);
    let scene = Scene::trusting(&model);
    for name in ["old", "gone", "other"] {
        scene.write(&format!("sub/{name}"), "one\r\ntwo\r\n");
    }
    has!(scene.exec().stderr, "-two", "+2");
    has!(model.results()[0], "nothing changed: in other");
    has!(model.results()[1], "Created", "Moved", "Deleted");
    assert_eq!([scene.read("sub/new/a"), scene.read("sub/moved")], ["$HOME\n", "one\r\n2\r\n"]);
    assert!(!scene.exists("sub/old") && !scene.exists("sub/gone"));

    let model = Model::start([patch("*** Add File: a\n+x\n*** Add File: ../../outside\n+x\n")]);
    let scene = Scene::new().with_model(&model).flags(&["--approve", "edits"]);
    scene.exec();
    has!(model.results()[0], "needs approval", "outside the workspace");
    assert!(scene.files("work").is_empty());
}

#[cfg(target_os = "macos")]
#[test]
fn an_edit_keeps_a_macos_access_control_list() {
    let model = Model::start([edit("f", "old", "new")]);
    let scene = Scene::trusting(&model);
    scene.sh("echo old >f; chmod +a 'staff allow read' f");
    scene.exec();
    has!(scene.sh("ls -le f; cat f"), "group:staff allow read", "new");
}
