//! What peri adds to work that takes long by itself: each through peri, beside the same without it or its sandbox.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use serde_json::json;

use crate::headline::bare_cost;
use crate::support::*;
use crate::timing::*;

const LINES: &str = "yes 'a line of the usual length, as a build would print it' | head -c 50000000";
const COLOURS: &str = r"yes $'\e[32mok\e[0m compiled \e[1msome/file.rs\e[0m' | head -c 200000000";
const DOWNLOAD_BYTES: u64 = 200_000_000;

/// A name, a number of rounds, and how to time one with peri's part and without. Work that is soon done gets more rounds,
/// since its time depends on which cores its processes land on.
type Overhead = (&'static str, usize, fn() -> f64, fn() -> f64);

const OVERHEADS: &[Overhead] = &[
    ("TTY flood, 50 MB", 11, tty_flood, bare_terminal),
    ("coloured flood, 200 MB", 21, || trusted([run(COLOURS)])[0], || bare_cost(&Scene::new(), COLOURS)),
    ("download through the proxy, 200 MB", 21, || download("auto"), || download("all")),
    ("build in the sandbox", 11, || build("auto"), || build("all")),
];

pub fn run_all() {
    for (name, rounds, with, without) in
        OVERHEADS.iter().filter(|(name, ..)| is_wanted(&format!("overhead {name}")))
    {
        // In turns, so that a drift in the machine's speed falls on both alike.
        let (with, without) = (0..*rounds).map(|_| (with(), without())).unzip();
        let (with, without) = (median(with), median(without));
        println!("{name:<40}{with:>8.0} ms, and {without:.0} without: {:.2} times", with / without);
    }
}

fn tty_flood() -> f64 {
    let flags = ["--approve", "all", "--set", "shell-background-log-max-bytes=99000000"];
    let steps = [background(LINES).with(json!({"tty": true})), task("wait", json!({}))];
    gaps(steps, Scene::new().flags(&flags)).iter().sum()
}

fn bare_terminal() -> f64 {
    let mut command = CommandBuilder::new("/bin/bash");
    command.args(["-c", LINES]);
    millis(|| {
        let terminal = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut child = terminal.slave.spawn_command(command).unwrap();
        drop(terminal.slave);
        let (mut reader, mut buffer) = (terminal.master.try_clone_reader().unwrap(), vec![0; 1 << 16]);
        while reader.read(&mut buffer).is_ok_and(|length| length > 0) {}
        child.wait().unwrap()
    })
}

fn download(mode: &str) -> f64 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("localhost:{}", listener.local_addr().unwrap().port());
    let serving = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {DOWNLOAD_BYTES}\r\n\r\n").unwrap();
        let piece = vec![b'x'; 1_000_000];
        (0..DOWNLOAD_BYTES / 1_000_000).for_each(|_| stream.write_all(&piece).unwrap());
    });
    // A tunnel, as for HTTPS. Outside the sandbox there is no proxy, and curl connects directly.
    let fetch = format!("curl -sSf -o /dev/null --noproxy '' --proxytunnel http://{address}/");
    let allowed = format!("sandbox-hosts={address}");
    let time =
        gaps([run("touch warm"), run(&fetch)], Scene::new().flags(&["--approve", mode, "--set", &allowed]))
            [1];
    serving.join().unwrap();
    time
}

/// Compiles and links 200 files of C, two at a time.
fn build(mode: &str) -> f64 {
    let scene = Scene::new().flags(&["--approve", mode]);
    let includes = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n";
    for n in 0..200 {
        scene.write(
            &format!("f{n}.c"),
            format!("{includes}int f{n}(char *s) {{ return printf(\"%zu\", strlen(s) + {n}); }}\n"),
        );
    }
    let command = "ls *.c | xargs -P2 -n1 cc -O2 -fPIC -c && cc -shared -o all.so *.o";
    let timed = Timed::start([run("touch warm"), run(command)]);
    let scene = scene.with_model(&timed.model);
    scene.exec();
    assert!(scene.exists("all.so"), "{}", timed.model.results()[1]);
    timed.gaps()[1]
}
