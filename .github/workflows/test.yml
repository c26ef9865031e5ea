name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
      - run: rustup default 1.95.0
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y zsh fish ksh tmux openssh-server pinentry-curses && sudo mkdir -p /run/sshd
      # The sandbox's tests run as they would with the profile that `peri doctor` prints.
      - if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - if: runner.os == 'macOS'
        run: brew install fish tmux
      - if: runner.os != 'Windows'
        run: |
          pip install agent-client-protocol==1.2.0 mcp==2.4.1 pytest uv \
            anthropic==2.25.0 openai==3.77.0 google-genai==3.12.0 mistralai==3.14.0 ollama==0.6.5
          npm install --global @modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/conformance@0.2.0-alpha.12 acpx@0.19.1
      - run: cargo fmt --check
      - run: cargo clippy --locked --all-targets -- -D warnings
      # The stand-in for wsl.exe needs Linux beside it, which only scripts/wine-test provides.
      # The containers' tests need root. .ci/run has both.
      - run: "cargo test --locked -- --include-ignored --skip stand_in_wsl --skip containers:: --skip a_soak_in_a_container"
