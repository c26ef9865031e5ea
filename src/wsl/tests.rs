use super::*;
use crate::shell::Mode;
use crate::shell::tests::{request, windows};

fn wsl(program: &str) -> Wsl {
    Wsl {
        program: program.into(),
        scratch: Scratch::unwatched(),
        list_timeout: LIST_TIMEOUT,
        probe_timeout: PROBE_TIMEOUT,
    }
}

#[test]
fn it_is_found_only_on_windows_that_has_it() {
    assert!(Wsl::find(&windows(&[]), Scratch::unwatched()).is_none());
    let found = Wsl::find(&windows(&[r"C:\Windows\System32\wsl.exe"]), Scratch::unwatched()).unwrap();
    assert_eq!((found.list_timeout.as_secs(), found.probe_timeout.as_secs()), (3, 8));
}

#[test]
fn a_share_of_the_same_distribution_becomes_a_linux_path() {
    for folder in [
        r"\\wsl$\Ubuntu\home\my é",
        r"\\WSL.LocalHost\ubuntu\home\my é",
        r"\\?\UNC\wsl$\UBUNTU\home\my é",
        r"\\?\unc\wsl.localhost\Ubuntu\home\my é",
    ] {
        assert_eq!(start_folder(folder, "Ubuntu").unwrap(), "/home/my é");
        assert!(
            start_folder(folder, "Debian")
                .unwrap_err()
                .to_string()
                .contains("a shell in Debian cannot work there")
        );
    }
    for (folder, expected) in [
        (r"\\wsl$\Ubuntu", "/"),
        (r"C:\a b", r"C:\a b"),
        (r"\\?\C:\a", r"C:\a"),
        (r"\\server\share", r"\\server\share"),
    ] {
        assert_eq!(start_folder(folder, "Ubuntu").unwrap(), expected);
    }
}

#[test]
fn linux_paths_are_reached_from_windows() {
    assert_eq!(to_windows("/mnt/c/a b/f", "U", "/mnt/", "C:"), r"C:\a b\f");
    assert_eq!(to_windows("/d", "U", "/", "C:"), r"D:\");
    assert_eq!(to_windows("/mnt/data/f", "U", "/mnt/", "C:"), r"\\wsl.localhost\U\mnt\data\f");
    assert_eq!(to_windows("/home/app/f", "U", "/mnt/", r"\\wsl$\u\home\app"), r"\\wsl$\u\home\app\f");
}

#[test]
fn the_name_and_the_command_each_travel_as_one_argument() {
    let probed = Distribution::from_probe(
        "A б",
        "noise\ndrive\t/win/c/\nshell\t/usr/bin/bash\t/usr/bin/bash\nshell\t/bin/bash\t/usr/bin/bash\nshell\t/bin/x\n",
    );
    assert_eq!((probed.shells.len(), probed.mounts.as_str()), (1, "/win/"));
    let command = "echo \"it's\" C:\\x\n";
    let args = wsl("wsl.exe")
        .invocation(&probed.shells[0], "A б", &request(command, r"C:\my work", Mode::Foreground))
        .unwrap()
        .args;
    assert_eq!(args[..7], ["--distribution", "A б", "--cd", r"C:\my work", "--exec", "/bin/sh", "-c"]);
    let terminal = request("x", "/", Mode::Terminal { size: Default::default(), attended: false });
    assert!(
        !wsl("wsl.exe").invocation(&probed.shells[0], "U", &terminal).unwrap().args.contains(&String::new())
    );
    let [shell, option, script] = args.last_chunk().unwrap();
    assert_eq!([shell, option], ["/usr/bin/bash", "-c"]);
    assert_eq!(script.split_once("unset PERI_FOLDER; ").unwrap().1, command);
}

#[cfg(unix)]
#[tokio::test]
async fn replies_failures_and_both_timeouts() {
    let folder = tempfile::tempdir().unwrap();
    let stand_in = |name: &str, body: &str| {
        let path = folder.path().join(name).display().to_string();
        // Written by another process, so that no descriptor of ours can make the file busy.
        std::process::Command::new("sh")
            .args(["-c", "printf '#!/bin/sh\\n%s\\n' \"$1\" >\"$0\"; chmod +x \"$0\"", &path, body])
            .status()
            .unwrap();
        wsl(&path)
    };
    let utf16 = |text: &str| {
        text.encode_utf16().flat_map(u16::to_le_bytes).map(|byte| format!("\\{byte:03o}")).collect::<String>()
    };
    let listing = stand_in(
        "list",
        &format!("[ \"$*$WSL_UTF8\" = '--list --quiet' ] && printf '{}'", utf16("Ubuntu\r\nA b\r\n測試\r\n")),
    );
    assert_eq!(listing.list().await.unwrap(), ["Ubuntu", "A b", "測試"]);
    assert!(stand_in("none", "").list().await.unwrap().is_empty());
    let failing = stand_in("fail", &format!("printf '{}'; exit 255", utf16("No service.\r\n")));
    assert!(
        failing
            .list()
            .await
            .unwrap_err()
            .to_string()
            .contains("could not list the distributions: No service.")
    );
    assert!(wsl("/nonexistent/wsl.exe").list().await.is_err());

    let probed =
        stand_in("probe", "[ \"$1|$2|$3\" = '--distribution|A b|--exec' ] && shift 3 && exec \"$@\"")
            .probe("A b")
            .await
            .unwrap();
    assert_eq!(probed.shells[0].label(), "Bash (A b)");
    let brief = Duration::from_millis(50);
    let silent = Wsl { list_timeout: brief, probe_timeout: brief, ..stand_in("hang", "exec sleep 60") };
    assert!(matches!(
        (silent.list().await, silent.probe("U").await),
        (Err(WslError::TimedOut { .. }), Err(WslError::TimedOut { .. }))
    ));
}

proptest::proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn any_reply_or_path_is_survived(text in r"(shell|drive|\t|\n|/|/mnt/|c|bash|\\|\\\\|wsl\$|\?|UNC|:|é|\PC){0,24}") {
        let probed = Distribution::from_probe("U", &text);
        proptest::prop_assert!(probed.shells.iter().all(|shell| text.contains(&shell.path)));
        proptest::prop_assert!(!to_windows(&text, "U", &probed.mounts, "C:").contains('/'));
        proptest::prop_assert!(start_folder(&text, "U").is_ok() || text.to_lowercase().contains("wsl"));
    }
}
