//! `cargo instrument shrink`: a wasm module and its profiles in, a smaller download out.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::{savings, shell};
use crate::build::cargo::{self, Bindings, CargoBuild, Goal};
use crate::build::package;
use crate::formats::maps::{self, depfile};
use crate::instrument::config::{Config, Shrink};
use crate::instrument::shrink::{self, Job, Prepared};
use crate::io::files::{self, Outputs};

const EXAMPLES: &str = "\
Without FILE, cargo builds the module, and the output goes to target/<triple>/<profile>/shrunk.

Examples:
  cargo instrument shrink app.wasm --profile profiles -o dist/app.wasm
  cargo instrument shrink app.wasm --profile a.iprof b.iprof -o dist/app.wasm --unused trap --keep '*panic*'
  cargo instrument shrink --release --target wasm32-unknown-unknown";

/// The flags of instrumentation that bear on names and labels. The others are accepted, so that cargo can be made to
/// build just what it built for the profile.
const SHOWN: [&str; 5] = ["instrument_config", "names", "label", "functions_file", "strict"];

/// Take the code that never ran out of a wasm module's first download
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("profile", |arg| arg.long("cargo-profile")))]
#[command(mut_args(hide_probes))]
pub struct Args {
    /// The wasm module as it was before `rewrite`
    #[arg(requires = "output")]
    file: Option<PathBuf>,
    /// Where to write the first download; the rest, the loader and the symbol map go beside it
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Also write a Make rule that lists the files OUT depends on
    #[arg(long, value_name = "FILE", requires = "file")]
    depfile: Option<PathBuf>,
    #[command(flatten)]
    shrink: Shrink,
    #[command(flatten)]
    flags: super::cargo::Flags,
}

fn hide_probes(arg: clap::Arg) -> clap::Arg {
    let is_hidden = arg.get_help_heading() == Some("Instrumentation") && !SHOWN.contains(&arg.get_id().as_str());
    if is_hidden { arg.hide(true) } else { arg }
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    if let Some(input) = &args.file {
        ensure!(args.flags.cargo.is_for_no_build(), "a file is given, so cargo's flags have no meaning");
        let output = args.output.clone().context("a file needs `-o`")?;
        let config = args.configure(Config::for_file(&args.flags.config)?);
        shrink_all(&args, &[Module { input: input.clone(), output, config, bindings: None }])?;
        return Ok(ExitCode::SUCCESS);
    }
    take_cargo_profile(&mut args.shrink, &mut args.flags.cargo);
    let build = args.flags.build(Goal::Build)?;
    let result = built_modules(&args, &build).and_then(|modules| shrink_all(&args, &modules));
    args.flags.finish_messages(result.is_ok());
    result.map(|()| ExitCode::SUCCESS)
}

impl Args {
    fn configure(&self, mut config: Config) -> Config {
        config.settings.shrink = self.shrink.clone().over(config.settings.shrink);
        config
    }
}

struct Module {
    input: PathBuf,
    output: PathBuf,
    config: Config,
    /// What wasm-bindgen wrote, if `input` is among that.
    bindings: Option<Bindings>,
}

fn built_modules(args: &Args, build: &CargoBuild) -> Result<Vec<Module>> {
    ensure!(
        args.output.is_none() || build.jobs().count() == 1,
        "`-o` names one file, but cargo built several\n  = help: choose with `--package`, `--bin` or `--lib`"
    );
    let modules = build.shrunk_outputs().map(|(job, usual)| {
        let config = args.configure(job.config.clone());
        let Some(target) = &config.settings.shrink.wasm_bindgen else {
            return Ok(Module {
                input: job.input.to_owned(),
                output: args.output.clone().unwrap_or(usual),
                config,
                bindings: None,
            });
        };
        let output = args.output.clone().unwrap_or_else(|| Bindings::usual_output(&usual));
        shell::status(
            "Binding",
            format_args!("`{}` with wasm-bindgen, for `{target}`", files::relative(job.input).display()),
        );
        let bindings = Bindings::generate(job.input, target, &output)?;
        Ok(Module { input: bindings.module.clone(), output, config, bindings: Some(bindings) })
    });
    modules.collect()
}

/// `--profile` is cargo's flag too. A plain word that is no file or folder is taken for the name of cargo's profile.
fn take_cargo_profile(shrink: &mut Shrink, cargo: &mut cargo::Flags) {
    let is_name = |path: &Path| !path.exists() && !path.to_string_lossy().contains(['/', '\\', '.']);
    let Some(paths) = &mut shrink.profiles else { return };
    if let Some(position) = paths.iter().position(|path| is_name(path))
        && cargo.default_profile_to(&paths[position].to_string_lossy())
    {
        paths.remove(position);
        shrink.profiles.take_if(|paths| paths.is_empty());
    }
}

/// All outputs are replaced together.
fn shrink_all(args: &Args, modules: &[Module]) -> Result<()> {
    let wants_json = args.flags.cargo.wants_json();
    let (mut staged, mut summaries) = (Outputs::default(), Vec::new());
    for Module { input, output, config, bindings } in modules {
        let measures = wants_json || !shell::options().quiet;
        let job = Job { input, output, config, measures };
        let progress = shell::progress("Shrinking", files::name_of(input), None);
        let Prepared { summary, outputs, profiles } = shrink::prepare(&job)?;
        drop(progress);
        staged.append(outputs);
        if let Some(bindings) = bindings {
            bindings.stage_glue(output.parent().unwrap_or(Path::new("")), &mut staged)?;
        }
        if let Some(path) = &args.depfile {
            // A folder is listed too, since it changes when a profile is added to it.
            let Shrink { profiles: given, symbols, .. } = &config.settings.shrink;
            let given = given.iter().flatten().filter(|path| path.is_dir()).chain(symbols.iter().flatten());
            let inputs =
                [input.as_path()].into_iter().chain(config.files()).chain(given.chain(&profiles).map(PathBuf::as_path));
            staged.add(path, depfile::rule(output, inputs)?.as_bytes())?;
        }
        summary.warnings.iter().for_each(shell::warn);
        for pattern in &summary.unmatched {
            let problem = format!("pattern `{pattern}` in `keep` matches no function of `{}`", files::name_of(input));
            ensure!(!config.strict, "--strict: {problem}");
            shell::warn(problem);
        }
        summaries.push(summary);
    }
    staged.commit()?;
    for (Module { input, output, .. }, summary) in modules.iter().zip(&summaries) {
        savings::print(files::relative(output), summary);
        package::dropped_loader(output).iter().for_each(shell::warn);
        if wants_json {
            let rest =
                (1..=summary.rest_files).map(maps::rest).chain((summary.rest_files > 0).then(|| maps::LOADER.into()));
            let suffixes = [String::new(), maps::SYMBOLS.into()].into_iter().chain(rest);
            let message = serde_json::json!({
                "reason": "shrunk-artifact",
                "version": 1,
                "input": input,
                "output": output,
                "filenames": Vec::from_iter(suffixes.map(|suffix| files::with_suffix(output, &suffix))),
                "functions": summary.reasons,
                "sizes": summary.savings,
            });
            writeln!(std::io::stdout(), "{message}")?;
        }
    }
    Ok(())
}
