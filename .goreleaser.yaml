# Builds a release into target/dist. CONTRIBUTING.md says how to try it.
version: 2
project_name: inspan
dist: target/dist

before:
  hooks:
    - .ci/release-files {{ .Env.REPOSITORY_URL }}/releases/download/{{ .Tag }}

builds:
  - builder: rust
    # `cargo zigbuild` links each target from one machine. Only a Mac has Apple's frameworks.
    flags: [--release, --locked, --package=inspan]
    targets:
      - aarch64-apple-darwin
      - aarch64-unknown-linux-musl
      - x86_64-apple-darwin
      - x86_64-unknown-linux-musl

archives:
  - name_template: "{{ .ProjectName }}-{{ .Target }}"
    wrap_in_directory: true
    files:
      - LICENSE-*
      - README.md
      - src: target/release-files/share
        dst: share

checksum:
  name_template: SHA256SUMS

changelog:
  disable: true

brews:
  - description: Runs a queue of tasks on coding agents, checks their work, and lands it
    homepage: "{{ .Env.REPOSITORY_URL }}"
    license: MIT OR Apache-2.0
    url_template: "{{ .Env.REPOSITORY_URL }}/releases/download/{{ .Tag }}/{{ .ArtifactName }}"
    # The workflow attaches the formula to the release, so it needs no token for a tap.
    repository:
      name: unused
    skip_upload: true
    dependencies: [git]
    install: |
      bin.install "inspan"
      prefix.install "share"
    test: |
      system bin/"inspan", "--version"
