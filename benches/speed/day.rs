//! The memory and the temporary files of a long day's work in the TUI.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use serde_json::json;

use crate::support::terminal::Terminal;
use crate::support::*;
use crate::timing::*;

const CALLS: usize = 10_000;

pub fn run_all() {
    if !is_wanted("day") {
        return;
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut calls = 0;
        listener.incoming().flatten().for_each(|stream| while answer(&stream, &mut calls).is_some() {});
    });
    let scene = Scene::new().flags(&["--model", "compat/day", "--base-url", &url, "--approve", "all"]);
    let scene = scene.flags(&["--set", "context-window=200000"]);
    let report = |what: &str, tui: &Terminal, time: f64| {
        let [now, peak] = ["VmRSS:", "VmHWM:"].map(|key| mib(tui.pid(), "status", key));
        println!("day: {what:<35}{time:>8.0} ms{now:>8.1} MiB, {peak:.1} at its peak");
    };
    let mut tui = scene.tui();
    let time = millis(|| {
        tui.enter("go").watch(Duration::from_secs(900), |seen| seen.text().contains("Done.")).unwrap()
    });
    report(&format!("{CALLS} calls"), &tui, time);
    let logs: u64 = scene.files("tmp").iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum();
    println!("day: {} MiB of temporary files", logs >> 20);
    let time = millis(|| tui.enter("/new").wait_gone("Done."));
    report("after /new", &tui, time);
    drop(tui);
    let mut tui = scene.in_terminal(PERI, &["--continue"]);
    report("resumed", &tui, millis(|| tui.wait_for("Done.")));
    let time = millis(|| tui.keys("\x06\x1b[200~call-1 ;\x1b[201~").wait_for("echo call-1 "));
    report("searched back to the first call", &tui, time);
}

/// A model that keeps no request, and counts its tokens so that the conversation is compacted.
fn answer(mut stream: &TcpStream, calls: &mut usize) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length =
        head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0);
    let mut body = vec![0; length];
    reader.read_exact(&mut body).ok()?;
    let delta = if memchr::memmem::find(&body, br#""tools":"#).is_none() {
        json!({"content": "A summary of the work so far."})
    } else if *calls == CALLS {
        json!({"content": "Done."})
    } else {
        *calls += 1;
        // 5 to 30 KiB, and now and then more than a log takes.
        let bytes = if calls.is_multiple_of(100) { 9 << 20 } else { (5 + *calls * 7 % 26) << 10 };
        let command = format!(
            "echo call-{calls} ; yes 'line {calls} of the output, as long as most' | head -c {bytes}"
        );
        let function =
            json!({"name": "run_shell_command", "arguments": json!({"command": command}).to_string()});
        json!({"tool_calls": [{"index": 0, "id": format!("call_{calls}"), "type": "function", "function": function}]})
    };
    let usage =
        json!({"prompt_tokens": length / 4, "completion_tokens": 10, "total_tokens": length / 4 + 10});
    let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}], "usage": usage});
    let events = if head.first()?.starts_with("POST") {
        format!("data: {chunk}\n\ndata: [DONE]\n\n")
    } else {
        "{}".into()
    };
    let response = format!(
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}\r\n\r\n{events}",
        events.len()
    );
    stream.write_all(response.as_bytes()).ok()
}
