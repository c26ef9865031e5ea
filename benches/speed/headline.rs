//! The headline figures: peri beside Codex CLI and pi if they are on PATH, and beside the bare command.

use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::support::*;
use crate::timing::*;

const FLOOD: &str = "yes | head -c 200000000";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Agent {
    Peri,
    Codex,
    Pi,
}

impl Agent {
    fn program(self) -> Option<String> {
        let name = match self {
            Self::Peri => PERI,
            Self::Codex => "codex",
            Self::Pi => "pi",
        };
        Some(which::which(name).ok()?.display().to_string())
    }

    fn shell_call(self, command: &str) -> Step {
        match self {
            Self::Peri => run(command),
            Self::Codex => call("exec_command", json!({"cmd": command, "yield_time_ms": 30_000})),
            Self::Pi => call("bash", json!({"command": command})),
        }
    }

    /// Points it at the scripted model, with approvals and its own network traffic off. Returns its arguments.
    fn arguments(self, scene: &Scene, url: &str, one_turn: bool) -> Vec<String> {
        let (headless, interactive, flags): (&[_], &[_], &[_]) = match self {
            Self::Peri => {
                (&["exec", "go"], &[], &["--model", "compat/mock", "--base-url", url, "--approve", "all"])
            }
            Self::Pi => {
                let provider = json!({"api": "openai-completions", "baseUrl": url, "apiKey": "none", "models": [{"id": "mock"}]});
                scene.write(
                    "../home/.pi/agent/models.json",
                    json!({"providers": {"mock": provider}}).to_string(),
                );
                (&["-p", "go"], &[], &["--provider", "mock", "--model", "mock"])
            }
            Self::Codex => {
                let config = json!({
                    "model": "gpt-5.5", "model_provider": "mock", "approval_policy": "never", "sandbox_mode": "danger-full-access",
                    "model_providers": {"mock": {"name": "mock", "base_url": url, "wire_api": "responses"}},
                    "projects": {scene.work.display().to_string(): {"trust_level": "trusted"}},
                    "notice": {"model_migrations": {"gpt-5.5": "gpt-6-sol"}},
                    "check_for_update_on_startup": false, "web_search": "disabled",
                    "analytics": {"enabled": false}, "feedback": {"enabled": false}, "otel": {"exporter": "none", "metrics_exporter": "none"},
                    "features": {"apps": false, "plugins": false, "remote_plugin": false, "daemon_updates": false, "in_app_updates": false},
                });
                scene.write("../home/.codex/config.toml", toml::to_string(&config).unwrap());
                (&["exec", "go"], &["--no-daemon"], &[])
            }
        };
        [if one_turn { headless } else { interactive }, flags]
            .concat()
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    /// The model, the whole process's time, and its peak memory when its last request came.
    fn one_turn(self, scene: &Scene, commands: &[&str]) -> (Timed, f64, f64) {
        let (pids, pid) = std::sync::mpsc::channel();
        let (peaks, peak) = std::sync::mpsc::channel();
        let last = Step::then(move |_| {
            peaks.send(mib(pid.recv().unwrap(), "status", "VmHWM:")).unwrap();
            say("Done.")
        });
        let timed = Timed::start(commands.iter().map(|command| self.shell_call(command)).chain([last]));
        let mut command = scene.program(&self.program().unwrap());
        command
            .args(self.arguments(scene, &timed.model.url, true))
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let took = millis(|| {
            let mut child = command.spawn().unwrap();
            pids.send(child.id()).unwrap();
            assert!(child.wait().unwrap().success(), "{self:?} failed");
        });
        (timed, took, peak.try_recv().expect("it did not finish the script"))
    }

    /// The time until a typed key shows, and with `rest`, the memory of all its processes after that.
    fn interactive(self, scene: &Scene, rest: Duration) -> (f64, f64) {
        let (program, model, began) = (self.program().unwrap(), Model::start([]), std::time::Instant::now());
        let mut terminal = scene.in_terminal(&program, &self.arguments(scene, &model.url, false));
        terminal.wait_for(if self == Self::Codex { "›" } else { "mock" });
        // Some agents drop early keys.
        while terminal.keys("ж").watch(Duration::from_millis(250), |seen| seen.text().contains("ж")).is_err()
        {
        }
        let took = began.elapsed().as_secs_f64() * 1000.0;
        std::thread::sleep(rest);
        (took, family(terminal.pid()).into_iter().map(|pid| mib(pid, "smaps_rollup", "Pss:")).sum())
    }
}

fn family(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    children.split_whitespace().flat_map(|child| family(child.parse().unwrap())).chain([pid]).collect()
}

/// A name, a unit, how to take it, and the bare command that it stands beside.
type Measure = (&'static str, &'static str, fn(Agent, &Scene) -> f64, Option<&'static str>);

const MEASURES: [Measure; 7] = [
    ("start", "ms", |agent, scene| agent.interactive(scene, Duration::ZERO).0, None),
    ("turn", "ms", |agent, scene| agent.one_turn(scene, &[]).1, None),
    (
        "call",
        "ms",
        |agent, scene| {
            let commands: Vec<_> = (0..50).map(|n| format!("echo {n}")).collect();
            median(agent.one_turn(scene, &commands.iter().map(String::as_str).collect::<Vec<_>>()).0.gaps())
        },
        Some("echo hi"),
    ),
    ("flood", "ms", |agent, scene| agent.one_turn(scene, &[FLOOD]).0.gaps()[0], Some(FLOOD)),
    ("flood memory", "MiB", |agent, scene| agent.one_turn(scene, &[FLOOD]).2, None),
    ("idle memory", "MiB", |agent, scene| agent.interactive(scene, Duration::from_secs(2)).1, None),
    (
        "first request",
        "kB",
        |agent, scene| agent.one_turn(scene, &[]).0.model.last().text().len() as f64 / 1000.0,
        None,
    ),
];

pub fn run_all() {
    let agents = [Agent::Peri, Agent::Codex, Agent::Pi].into_iter().filter(|agent| agent.program().is_some());
    let agents: Vec<_> = agents
        .map(|agent| (agent, Scene::new().env("PI_OFFLINE", "1").env("PI_SKIP_VERSION_CHECK", "1")))
        .collect();
    agents.iter().for_each(|(_, scene)| drop(scene.sh("git init -q")));
    for (name, unit, measure, bare) in
        MEASURES.into_iter().filter(|(name, ..)| is_wanted(&format!("headline {name}")))
    {
        // In turns, so that a drift in the machine's speed falls on all alike.
        let rounds: Vec<Vec<_>> = (0..if unit == "ms" { 7 } else { 1 })
            .map(|_| agents.iter().map(|(agent, scene)| measure(*agent, scene)).collect())
            .collect();
        let medians: Vec<_> = (0..agents.len())
            .map(|index| median(rounds.iter().map(|round| round[index]).collect()))
            .collect();
        let mut line: String = agents
            .iter()
            .zip(&medians)
            .map(|((agent, _), figure)| format!("{agent:?} {figure:.1}  "))
            .collect();
        line.extend(
            medians[1..]
                .iter()
                .copied()
                .reduce(f64::min)
                .map(|best| format!("({:.1}x the better peer)  ", best / medians[0])),
        );
        line.extend(bare.map(|command| {
            format!("bare {:.1}", median((0..7).map(|_| bare_cost(&agents[0].1, command)).collect()))
        }));
        println!("{:<22}{line}", format!("{name} ({unit})"));
    }
}

/// Starting bash, and reading what it prints.
pub fn bare_cost(scene: &Scene, command: &str) -> f64 {
    millis(|| {
        let mut child =
            scene.program("/bin/bash").args(["-c", command]).stdout(Stdio::piped()).spawn().unwrap();
        std::io::copy(
            &mut std::io::BufReader::with_capacity(1 << 16, child.stdout.take().unwrap()),
            &mut std::io::sink(),
        )
        .unwrap();
        child.wait().unwrap();
    })
}
