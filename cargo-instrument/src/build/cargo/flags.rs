//! The flags that go through to cargo.

use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(about = None, long_about = None)]
#[group(id = "cargo-flags")]
pub struct Flags {
    #[command(flatten, next_help_heading = "Package selection")]
    pub(super) packages: clap_cargo::Workspace,
    #[command(flatten, next_help_heading = "Target selection")]
    pub(super) targets: Targets,
    #[command(flatten, next_help_heading = "Feature selection")]
    features: clap_cargo::Features,
    #[command(flatten, next_help_heading = "Compilation options")]
    pub(super) compilation: Compilation,
    #[command(flatten, next_help_heading = "Cargo options")]
    pub(super) general: General,
    #[arg(skip)]
    pub verbosity: Verbosity,
}

/// The tool's own display options, which apply to cargo too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verbosity {
    pub quiet: bool,
    pub verbose: u8,
    pub color: Option<clap::ColorChoice>,
}

/// What this tool adds to the user's cargo command.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Additions {
    pub variables: Vec<(String, OsString)>,
    pub flags: Vec<OsString>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Targets {
    /// The package's library
    #[arg(long)]
    pub lib: bool,
    /// The named binary
    #[arg(long, value_name = "NAME")]
    pub bin: Vec<String>,
    /// All binaries
    #[arg(long)]
    pub bins: bool,
    /// The named example
    #[arg(long, value_name = "NAME")]
    example: Vec<String>,
    /// All examples
    #[arg(long)]
    pub examples: bool,
    /// The named test target
    #[arg(long, value_name = "NAME")]
    pub test: Vec<String>,
    /// All targets that have `test = true`
    #[arg(long)]
    pub tests: bool,
    /// The named bench target
    #[arg(long, value_name = "NAME")]
    pub bench: Vec<String>,
    /// All targets that have `bench = true`
    #[arg(long)]
    pub benches: bool,
    /// All targets
    #[arg(long)]
    pub all_targets: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct Compilation {
    /// Build with the release profile
    #[arg(short, long)]
    pub release: bool,
    /// Build with the named profile
    #[arg(long, value_name = "PROFILE-NAME", conflicts_with = "release")]
    pub profile: Option<String>,
    /// Build for the target triple
    #[arg(long, value_name = "TRIPLE")]
    pub target: Vec<String>,
    /// Folder for all generated artifacts
    #[arg(long, value_name = "DIRECTORY")]
    pub target_dir: Option<PathBuf>,
    /// Number of parallel jobs
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    jobs: Option<String>,
    /// Build as much as possible despite errors
    #[arg(long)]
    keep_going: bool,
    /// Write a report of the build's timing
    #[arg(long)]
    timings: bool,
    /// Report future incompatibilities at the end of the build
    #[arg(long)]
    future_incompat_report: bool,
    /// Ignore the packages' `rust-version`
    #[arg(long)]
    ignore_rust_version: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, clap::Args)]
#[command(about = None, long_about = None)]
pub(super) struct General {
    /// Path to Cargo.toml
    #[arg(short, long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
    /// Format of the build's messages
    #[arg(long, value_name = "FMT", value_delimiter = ',', value_parser = MESSAGE_FORMATS)]
    message_format: Vec<String>,
    /// Override a value of cargo's configuration
    #[arg(long = "config", id = "cargo-config", value_name = "KEY=VALUE|PATH")]
    pub overrides: Vec<String>,
    /// Require that Cargo.lock stays unchanged
    #[arg(long)]
    locked: bool,
    /// Do not use the network
    #[arg(long)]
    offline: bool,
    /// Both --locked and --offline
    #[arg(long)]
    frozen: bool,
    /// An unstable flag of nightly cargo
    #[arg(short = 'Z', value_name = "FLAG")]
    unstable: Vec<String>,
}

const MESSAGE_FORMATS: [&str; 6] =
    ["human", "short", "json", "json-diagnostic-short", "json-diagnostic-rendered-ansi", "json-render-diagnostics"];

impl Flags {
    /// Whether the user asked for JSON messages on stdout.
    pub fn wants_json(&self) -> bool {
        self.general.message_format.iter().any(|format| format.starts_with("json"))
    }

    /// Whether the flags may lead to another target folder than the current folder's project has.
    pub fn moves_target_folder(&self) -> bool {
        self.compilation.target_dir.is_some() || self.general.manifest_path.is_some()
    }

    /// Whether no flag was given that only a build has a use for.
    pub fn is_for_no_build(&self) -> bool {
        let general = General { message_format: self.general.message_format.clone(), ..General::default() };
        *self == Self { general, ..Self::default() }
    }

    /// Has cargo build with this profile, and says so, unless the flags name one already.
    pub fn default_profile_to(&mut self, name: &str) -> bool {
        let is_open = !self.compilation.release && self.compilation.profile.is_none();
        if is_open {
            self.compilation.profile = Some(name.to_owned());
        }
        is_open
    }

    /// The flags that every cargo command takes, `cargo metadata` among them.
    pub(super) fn for_any_command(&self) -> Vec<OsString> {
        let General { manifest_path, overrides, locked, offline, frozen, unstable, .. } = &self.general;
        let mut line = Line::default();
        line.values("--manifest-path", manifest_path).values("--config", overrides).values("-Z", unstable);
        line.switch("--locked", *locked).switch("--offline", *offline).switch("--frozen", *frozen);
        line.values("--color", self.verbosity.color.map(|when| when.to_string()));
        line.0
    }

    /// The flags that say what to compile, apart from the choice of targets and the target folder.
    pub(super) fn for_compiling(&self) -> Vec<OsString> {
        let Self { packages, features, compilation, .. } = self;
        let mut line = Line(self.for_any_command());
        line.values("--package", &packages.package).values("--exclude", &packages.exclude);
        line.switch("--workspace", packages.workspace || packages.all);
        line.values("--features", &features.features).switch("--all-features", features.all_features);
        line.switch("--no-default-features", features.no_default_features);
        line.switch("--release", compilation.release).values("--profile", &compilation.profile);
        line.values("--target", &compilation.target).values("--jobs", &compilation.jobs);
        line.switch("--ignore-rust-version", compilation.ignore_rust_version);
        line.switch("--quiet", self.verbosity.quiet);
        line.0
    }

    /// As [`Self::for_compiling`], in nextest's spelling. It has its own meanings for these three.
    pub(super) fn for_nextest(&self) -> Vec<OsString> {
        let respell = |flag: OsString| match flag.to_str() {
            Some("--profile") => "--cargo-profile".into(),
            Some("--jobs") => "--build-jobs".into(),
            Some("--quiet") => "--cargo-quiet".into(),
            _ => flag,
        };
        self.for_compiling().into_iter().map(respell).collect()
    }

    /// The flags that only change what the user sees of a build. Cargo always gives this tool JSON.
    pub(super) fn for_display(&self) -> Vec<OsString> {
        let formats = &self.general.message_format;
        let format = match formats.iter().any(|format| format == "short") {
            _ if self.wants_json() => formats.join(","),
            true => "json-render-diagnostics,json-diagnostic-short".to_owned(),
            false => "json-render-diagnostics".to_owned(),
        };
        let mut line = Line(vec!["--verbose".into(); self.verbosity.verbose.into()]);
        line.values("--message-format", [format]).switch("--timings", self.compilation.timings);
        line.switch("--keep-going", self.compilation.keep_going);
        line.switch("--future-incompat-report", self.compilation.future_incompat_report);
        line.0
    }
}

impl Targets {
    /// Whether cargo's default choice of targets stands.
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn to_args(&self) -> Vec<OsString> {
        let mut line = Line::default();
        line.switch("--lib", self.lib).switch("--all-targets", self.all_targets);
        line.values("--bin", &self.bin).switch("--bins", self.bins);
        line.values("--example", &self.example).switch("--examples", self.examples);
        line.values("--test", &self.test).switch("--tests", self.tests);
        line.values("--bench", &self.bench).switch("--benches", self.benches);
        line.0
    }
}

#[derive(Default)]
struct Line(Vec<OsString>);

impl Line {
    fn switch(&mut self, flag: &str, on: bool) -> &mut Self {
        self.0.extend(on.then(|| flag.into()));
        self
    }

    fn values(&mut self, flag: &str, values: impl IntoIterator<Item = impl Into<OsString>>) -> &mut Self {
        self.0.extend(values.into_iter().flat_map(|value| [flag.into(), value.into()]));
        self
    }
}
