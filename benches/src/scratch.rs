//! Measurements that need a build of their own, in a small crate such as a user would write.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::measure::{Bench, Effort, Mode, Side};
use crate::report::{self, Sample, Target, median, time};

const BENCHES: &str = env!("CARGO_MANIFEST_DIR");

const PLAIN: &str = "pub struct CommandN {
    pub key: String, pub tenant: String, pub cents: u64, pub currency: String, pub memo: Option<String>,
}";
const DERIVED: &str = r#"#[derive(idempotency::IdempotentRequest)]
#[idempotency(scope = "command.N", output = u64)]
pub struct CommandN {
    #[idempotency(key)] pub key: String, #[idempotency(tenant)] pub tenant: String,
    pub cents: u64, pub currency: String, pub memo: Option<String>,
}"#;
const SENT: &str = "impl idempotency::Handler<CommandN> for App {
    async fn handle(&self, command: CommandN, _: &mut idempotency::Context) -> Answer {
        Ok(command.cents)
    }
}
pub fn sendN(mediator: &idempotency::Mediator<App>, command: CommandN)
-> std::pin::Pin<Box<dyn Future<Output = Answer> + '_>> {
    Box::pin(mediator.send(command))
}";

/// Prints the time of a clean debug build, and what 100 commands add to a user's crate.
pub fn build_times(effort: Effort) -> Result<()> {
    eprintln!("Building from clean");
    let folder = tempfile::tempdir()?;
    let user = Scratch::create(folder.path(), "", "")?;
    let rebuild = |command: &str| {
        let mut source = "pub struct App;\n".to_owned();
        source += "pub type Answer = Result<u64, idempotency::IdempotencyError>;\n";
        source.extend((0..100).map(|n| command.replace('N', &n.to_string()) + "\n"));
        let times = (0..effort.pick(3, 1)).map(|_| {
            user.write("src/lib.rs", &source)?;
            user.build(&[])
        });
        times.collect::<Result<Vec<_>>>().map(median)
    };

    user.write("src/lib.rs", "")?;
    let clean = user.build(&[])?;
    let core = {
        user.cargo(&["clean", "--package", "idempotency"])?;
        user.build(&[])?
    };
    let plain = rebuild(PLAIN)?;
    let times = [
        ("The core crate and its dependencies, from clean", clean),
        ("The core crate alone", core),
        ("Added by deriving 100 commands of five fields", rebuild(DERIVED)? - plain),
        (
            "Added by deriving, handling and sending them",
            rebuild(&[DERIVED, SENT].concat())? - plain,
        ),
    ];
    let rows = times.map(|(name, seconds)| [name.to_owned(), time(seconds)]);
    report::table("Build time", ["Debug build, with no cache", "Time"], rows);
    Ok(())
}

/// Prints what spans cost when nothing listens, against a build that has none.
pub fn idle_telemetry(bench: &mut Bench) -> Result<()> {
    eprintln!("Building with and without spans");
    // Kept between runs, so that only the library is built again.
    let user = Scratch::create(
        &Path::new(BENCHES).join("peers/target/scratch"),
        "serde = { version = '1', features = ['derive'] }\ntokio = '1'\n\
         tracing = { version = '0.1', default-features = false }",
        "untraced = ['tracing/max_level_off']",
    )?;
    user.write("src/charge.rs", include_str!("charge.rs"))?;
    user.write("src/main.rs", include_str!("../scratch/sends.rs"))?;
    let (profile, output) = bench.effort.pick(("release", "release"), ("dev", "debug"));
    let build = |features: &str, name: &str| {
        user.build(&["--profile", profile, "--features", features])?;
        fs::copy(user.0.join("target").join(output).join("user"), user.0.join(name))?;
        anyhow::Ok(user.0.join(name))
    };
    let programs = [build("", "traced")?, build("untraced", "untraced")?];

    for mode in [Mode::Fresh, Mode::Replay] {
        let [traced, untraced] = programs.clone().map(|program| {
            Side::new(15, move |_| {
                let nanoseconds = run(Command::new(&program).arg(mode.to_string()))?;
                Ok(Sample::new(Duration::from_nanos(nanoseconds.trim().parse()?), 20_000))
            })
        });
        let rival = ("`tracing` compiled out", untraced, Target::Time(1.1));
        bench.compare(&format!("Memory, 1 caller, {mode}"), traced, vec![rival])?;
    }
    report::comparisons("With no subscriber and no observer", &bench.rows);
    Ok(())
}

/// The folder of a crate that depends on the core crate.
struct Scratch(PathBuf);

impl Scratch {
    fn create(folder: &Path, dependencies: &str, features: &str) -> Result<Self> {
        fs::create_dir_all(folder.join("src"))?;
        fs::copy(Path::new(BENCHES).join("peers/Cargo.lock"), folder.join("Cargo.lock"))?;
        let manifest = format!(
            "[package]\nname = 'user'\nedition = '2024'\n[workspace]\n[features]\n{features}\n\
             [dependencies]\nidempotency.path = '{BENCHES}/../idempotency'\n{dependencies}\n"
        );
        fs::write(folder.join("Cargo.toml"), manifest)?;
        Ok(Self(folder.to_owned()))
    }

    fn write(&self, file: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.0.join(file), text)?)
    }

    /// Builds it, and says how many seconds that took.
    fn build(&self, arguments: &[&str]) -> Result<f64> {
        let started = Instant::now();
        self.cargo(&[&["build"], arguments].concat())?;
        Ok(started.elapsed().as_secs_f64())
    }

    fn cargo(&self, arguments: &[&str]) -> Result<String> {
        run(Command::new("cargo")
            .args(arguments)
            .args(["--offline", "--target-dir", "target"])
            .envs([("RUSTC_WRAPPER", ""), ("CARGO_INCREMENTAL", "0")])
            .current_dir(&self.0))
    }
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
