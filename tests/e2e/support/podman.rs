//! Real Podman, with a store of its own that holds a BusyBox image and a Debian one.
#![cfg(target_os = "linux")]

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::Scene;

pub const IMAGES: [&str; 2] = ["localhost/busybox", "localhost/debian"];

/// The folder that `scripts/container-rig` has filled.
static RIG: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/container-rig");
    let output = Command::new(script).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
});

/// Leaves Podman as the only program on PATH, under the name `engine`. The only registry is the scene's own.
pub fn with_engine(scene: Scene, engine: &str) -> Scene {
    let registries =
        scene.write("../registries.conf", "[[registry]]\nlocation = \"127.0.0.1\"\ninsecure = true\n");
    let (podman, path) = (which::which("podman").unwrap(), std::env::var("PATH").unwrap());
    let body = format!("PATH='{path}' exec {} \"$@\"", podman.display());
    let program = scene.write_program(&format!("../engines/{engine}"), &body);
    scene
        .env("CONTAINERS_CONF", RIG.join("containers.conf").to_str().unwrap())
        .env("CONTAINERS_STORAGE_CONF", RIG.join("storage.conf").to_str().unwrap())
        .env("CONTAINERS_REGISTRIES_CONF", registries.to_str().unwrap())
        .env("PATH", program.parent().unwrap().to_str().unwrap())
}

pub fn in_image(scene: Scene, image: &str) -> Scene {
    with_engine(scene, "podman").flags(&["--container", image])
}

#[track_caller]
pub fn podman(scene: &Scene, args: &[&str]) -> String {
    let mut command = scene.program(which::which("podman").unwrap().to_str().unwrap());
    let output = command.env("PATH", std::env::var("PATH").unwrap()).args(args).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// The containers that have the scene's workspace mounted.
pub fn containers(scene: &Scene) -> Vec<String> {
    let listing = podman(scene, &["ps", "--all", "--no-trunc", "--format", "{{.Names}} {{.Mounts}}"]);
    let ours = listing.lines().filter(|line| line.contains(scene.root.to_str().unwrap()));
    ours.map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

/// A container that runs until this is dropped, as a dev container does.
pub struct Running {
    pub name: String,
    process: std::process::Child,
}

impl Running {
    pub fn start(scene: &Scene, image: &str) -> Self {
        use std::process::Stdio;
        let name = format!("dev-{}", scene.root.file_name().unwrap().display());
        let mut command = scene.program(which::which("podman").unwrap().to_str().unwrap());
        command.env("PATH", std::env::var("PATH").unwrap());
        command.args([
            "run",
            "--rm",
            "-i",
            "--name",
            &name,
            image,
            "/bin/sh",
            "-c",
            "mkdir /app; echo; cat; exit",
        ]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        std::io::Read::read_exact(process.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        Self { name, process }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.process.wait().unwrap();
    }
}
