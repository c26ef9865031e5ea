//! A real sshd on loopback, with throwaway keys.
#![cfg(target_os = "linux")]

use std::net::TcpListener;
use std::os::fd::OwnedFd;

use super::Scene;

pub const FOLDER: &str = "far it's \\ $x! é";

/// sshd runs once for each connection, as from inetd. `login_shell` is what it hands the command line to.
pub fn remote(scene: Scene, login_shell: &str) -> Scene {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (root, port, shell) = (
        scene.root.display().to_string(),
        listener.local_addr().unwrap().port(),
        which::which(login_shell).unwrap(),
    );
    let _ = std::fs::create_dir("/run/sshd");
    scene.sh("cd ..; for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done; echo \"far $(cat host.pub)\" >known_hosts");
    let login = scene.write_program(
        "../login",
        &format!(
            "export LANG=C.UTF-8 HOME={root}/home SHELL={}; cd; exec $SHELL -c \"$SSH_ORIGINAL_COMMAND\"",
            shell.display()
        ),
    );
    let config = scene.write("../sshd_config", format!("HostKey {root}/host\nAuthorizedKeysFile {root}/user.pub\nStrictModes no\nUsePAM no\nPermitUserRC no\nSetEnv HOME={root}/home\nForceCommand {}\n", login.display()));
    scene.write("../ssh_config", format!("HostName 127.0.0.1\nPort {port}\nHostKeyAlias far\nIdentityFile {root}/user\nIdentitiesOnly yes\nUserKnownHostsFile {root}/known_hosts\n"));
    let ssh = scene.write_program("../bin/ssh", &format!("case \"$*\" in *ControlMaster=yes*) echo $$ >{root}/work/master; esac; exec {} -F {root}/ssh_config \"$@\"", which::which("ssh").unwrap().display()));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            stream.set_nodelay(true).unwrap();
            let _ = std::fs::OpenOptions::new()
                .append(true)
                .create(true)
                .open(format!("{root}/connections"))
                .and_then(|mut file| std::io::Write::write_all(&mut file, b"."));
            let (input, output) = (OwnedFd::from(stream.try_clone().unwrap()), OwnedFd::from(stream));
            let mut sshd = std::process::Command::new("/usr/sbin/sshd")
                .args(["-i", "-q", "-f"])
                .arg(&config)
                .stdin(input)
                .stdout(output)
                .spawn()
                .unwrap();
            std::thread::spawn(move || sshd.wait());
        }
    });
    scene.write(&far("AGENTS.md"), "remote instructions");
    scene.path_first(ssh.parent().unwrap()).flags(&["--remote", &format!("far:{FOLDER}")])
}

/// A file in the remote workspace, as a path from the local one.
pub fn far(name: &str) -> String {
    format!("../home/{FOLDER}/{name}")
}
