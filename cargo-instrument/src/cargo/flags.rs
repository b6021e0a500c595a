//! The flags that go through to cargo.

use std::path::PathBuf;

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(about = None, long_about = None)]
#[group(id = "cargo-flags")]
pub struct Flags {
    #[command(flatten, next_help_heading = "Package selection")]
    packages: clap_cargo::Workspace,
    #[command(flatten, next_help_heading = "Target selection")]
    pub(super) targets: Targets,
    #[command(flatten, next_help_heading = "Feature selection")]
    features: clap_cargo::Features,
    #[command(flatten, next_help_heading = "Compilation options")]
    pub(super) compilation: Compilation,
    #[command(flatten, next_help_heading = "Manifest options")]
    pub(super) manifest: Manifest,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
pub(super) struct Targets {
    /// The package's library
    #[arg(long)]
    lib: bool,
    /// The named binary
    #[arg(long, value_name = "NAME")]
    bin: Vec<String>,
    /// All binaries
    #[arg(long)]
    bins: bool,
    /// The named example
    #[arg(long, value_name = "NAME")]
    example: Vec<String>,
    /// All examples
    #[arg(long)]
    examples: bool,
    /// The named test target
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// All targets that have `test = true`
    #[arg(long)]
    tests: bool,
    /// The named bench target
    #[arg(long, value_name = "NAME")]
    bench: Vec<String>,
    /// All targets that have `bench = true`
    #[arg(long)]
    benches: bool,
    /// All targets
    #[arg(long)]
    all_targets: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
pub(super) struct Compilation {
    /// Build with the release profile
    #[arg(short, long)]
    release: bool,
    /// Build with the named profile
    #[arg(long, value_name = "PROFILE-NAME", conflicts_with = "release")]
    profile: Option<String>,
    /// Build for the target triple
    #[arg(long, value_name = "TRIPLE")]
    target: Vec<String>,
    /// Folder for all generated artifacts
    #[arg(long, value_name = "DIRECTORY")]
    target_dir: Option<PathBuf>,
    /// Number of parallel jobs
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    jobs: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
pub(super) struct Manifest {
    /// Path to Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
}
