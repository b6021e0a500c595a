//! The injected runtime in programs that ask much of it: what it takes from the process, and how it keeps its profile.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use support::{Run, assert_has};

use crate::cases::T;
use crate::trace::stacks;
use crate::workshop::{Ran, Workshop};

const CROSS_GCC: &str = "aarch64-linux-gnu-gcc";
/// Root of a user namespace, which needs no privileges and has none over the machine.
const AS_ROOT: &str = "unshare --map-root-user";
const AS_USER: &str = "unshare --map-user=1000 --map-group=1000";

pub fn on_both_processors() -> [(Workshop, &'static str); 2] {
    [(Workshop::new(), "gcc"), (Workshop::aarch64("-cpu cortex-a53"), CROSS_GCC)]
}

/// Runs a shell command with the named folder for its profiles.
pub fn run_into(shop: &Workshop, folder: &str, user: &str, script: &str) -> Ran {
    let outcome = shop.command(&format!("{user} sh -ec")).arg(script).env("INSTRUMENT_PROFILE_DIR", folder).succeeds();
    Ran { outcome, profiles: shop.path(folder) }
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The report, with its warnings.
fn shown(ran: &Ran) -> String {
    let shown = support::tool(&ran.profiles).args(["report", "."]).succeeds();
    shown.stdout + &shown.stderr
}

#[track_caller]
fn assert_all_timed(ran: &Ran) {
    ran.assert_stated_counts("timed");
    assert!(!shown(ran).contains("dropped") && !shown(ran).contains("cut short"), "{}", shown(ran));
}

fn build_daemon(shop: &Workshop, probe: &str) {
    std::fs::create_dir_all(shop.path("empty")).unwrap();
    shop.sh("gcc -O2 -pthread daemon.c -o program");
    shop.rewrite(&format!("program -o out --probe {probe} {T}"));
}

#[test]
fn a_process_that_is_killed_as_it_starts_leaves_no_damaged_profile() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 ending.c -o program");
    for probe in ["count", "trace"] {
        shop.rewrite(&format!("program -o out --probe {probe} {T}"));
        let kills = "for call in pwrite64 fallocate renameat; do
            ! strace -o /dev/null -e inject=$call:signal=KILL ./out || exit 1; done; ./out";
        let ran = run_into(&shop, probe, "", kills);
        ran.assert_stated_counts(probe);
        assert!(!shown(&ran).contains("warning"), "{}", shown(&ran));
    }
}

#[test]
fn no_umask_hides_a_profile_from_its_owner() {
    let shop = Workshop::new();
    build_daemon(&shop, "trace");
    let ran = run_into(&shop, "hidden", AS_USER, "umask 0777; ./out");
    assert_all_timed(&ran);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&ran.profiles), mode(&files(&ran.profiles)[0])), (0o700, 0o600));
}

#[test]
fn a_trace_goes_on_when_root_can_no_longer_open_it() {
    let shop = Workshop::new();
    build_daemon(&shop, "trace");
    assert_all_timed(&run_into(&shop, "jailed", AS_ROOT, "./out close chroot"));
    assert_all_timed(&run_into(&shop, "locked", AS_ROOT, "./out lock chroot"));
}

#[test]
fn a_report_says_when_the_program_could_not_reopen_its_trace() {
    let shop = Workshop::new();
    build_daemon(&shop, "trace");
    let ran = run_into(&shop, "closed", AS_USER, "./out no-files");
    ran.assert_stated_counts("no files");
    assert_has(&shown(&ran), "could not reopen its profile");
    assert!(!shown(&ran).contains("cut short"), "{}", shown(&ran));
}

#[test]
fn a_full_disk_stops_the_events_and_nothing_else() {
    let shop = Workshop::new();
    build_daemon(&shop, "trace");
    for (folder, arguments) in [("open", ""), ("jailed", "chroot")] {
        let script = format!(
            "mkdir -p small; mount -t tmpfs -o size=1m none small
            INSTRUMENT_PROFILE_DIR=small ./out {arguments}; cp -r small {folder}"
        );
        let ran = run_into(&shop, folder, &format!("{AS_ROOT} --mount"), &script);
        ran.assert_stated_counts(folder);
        assert_has(&shown(&ran), "no space");
    }
}

#[test]
fn a_program_can_lock_its_memory_under_the_usual_limit() {
    let shop = Workshop::new();
    for probe in ["count", "hooks", "trace"] {
        build_daemon(&shop, probe);
        let ran = run_into(&shop, probe, AS_USER, "./out lock");
        assert_eq!(ran.stated()["t_leaf"], 400_000);
        if probe == "trace" {
            assert_all_timed(&ran);
        }
    }
}

#[test]
fn a_program_with_file_capabilities_writes_no_profile() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 -shared -fPIC library.c -o plain.so");
    shop.rewrite("plain.so -o library.so");
    // In the second, the ifunc resolver's probe runs before the runtime has been shown the process's stack.
    for selection in [T, ""] {
        shop.sh("gcc -O2 system.c -o program");
        shop.rewrite(&format!("program -o out {selection}"));
        let script = format!("/sbin/setcap cap_net_raw+ep out; {AS_USER} ./out ./library.so");
        let ran = run_into(&shop, "chosen", AS_ROOT, &script);
        assert_eq!(ran.outcome.stderr.matches("file capabilities").count(), 3, "{}", ran.outcome.stderr);
        assert!(!ran.profiles.exists() && ran.stated()["t_exported"] == 2);
    }
}

#[test]
fn a_file_system_without_shared_mappings_gets_a_whole_profile() {
    let shop = Workshop::new();
    shop.sh("gcc -O2 -pthread killed.c -o program");
    let tool = support::tool_path();
    for probe in ["count", "trace"] {
        shop.rewrite(&format!("program -o out --probe {probe} --trace-limit 1048576 {T}"));
        let script = format!(
            "mkdir -p {probe} mount; bindfs -o direct_io {probe} mount; trap 'umount -l mount' EXIT
            INSTRUMENT_PROFILE_DIR=mount ./out || true
            {} report mount > at-once
            for try in $(seq 600); do [ -L {probe}/*.iprof ] || break; sleep 0.1; done",
            tool.display()
        );
        let ran = run_into(&shop, probe, &format!("{AS_ROOT} --mount"), &script);
        ran.assert_stated_counts(probe);
        let [profile] = &files(&ran.profiles)[..] else { panic!("{:?}", files(&ran.profiles)) };
        assert!(!profile.is_symlink());
        let at_once = std::fs::read_to_string(shop.path("at-once")).unwrap();
        assert_eq!(at_once.lines().next(), shown(&ran).lines().next());
    }
}

#[test]
fn an_unloaded_library_gives_everything_back() {
    for (shop, gcc) in on_both_processors() {
        shop.sh(&format!("{gcc} -O2 -pthread reloads.c -o program"));
        shop.sh(&format!("{gcc} -O2 -shared -fPIC library.c -o plain.so"));
        for probe in ["count", "hooks", "trace"] {
            shop.rewrite(&format!("plain.so -o library.so --probe {probe}"));
            let ran = shop.compare("program ./plain.so", "program ./library.so");
            assert_has(&ran.outcome.stdout, "grew by 0\n");
            if probe != "hooks" {
                assert_all_timed(&ran);
            }
        }
    }
}

#[test]
fn coroutines_may_be_cancelled_or_preempted() {
    for (shop, gcc) in on_both_processors() {
        shop.sh(&format!("{gcc} -O2 -fno-stack-clash-protection -Wl,-z,now coroutines.c -o program"));
        shop.rewrite(&format!("program -o out --probe trace {T}"));
        assert_all_timed(&shop.compare("program", "out"));
        assert_has(&shown(&shop.compare("program preempt", "out preempt")), "t_leaf");
    }
}

#[test]
fn a_program_without_a_c_library_is_traced_with_few_system_calls() {
    for (shop, gcc) in on_both_processors() {
        shop.sh(&format!("{gcc} -O2 -static -nostdlib bare_forks.c -o program"));
        shop.rewrite(&format!("program -o out --probe trace {T}"));
        let ran = shop.compare("program", "out");
        assert_all_timed(&ran);
        let leaves = stacks(&ran).into_iter().filter(|stack| stack.ends_with("t_leaf"));
        assert_eq!(Vec::from_iter(leaves), ["t_in_child;t_leaf", "t_in_thread;t_leaf", "t_leaf"]);
        if gcc != CROSS_GCC {
            let calls = shop.sh("strace -f -e trace=gettid ./out").stderr.matches("gettid(").count();
            assert!(calls < 2500, "{calls} for 25,000 traced calls");
        }
    }
}

#[test]
fn libraries_start_under_musl_on_both_processors() {
    let main = "int t_exported(int); int printf(const char *, ...);
        void enter(void *function, void *site) { printf(\"entered\\n\"); }
        int main(void) { printf(\"%d\\ncalls t_exported 1\\ncalls t_hidden 2\\n\", t_exported(1)); }";
    for ((shop, gcc), (folder, cpu)) in
        on_both_processors().into_iter().zip([("amd64", "x86_64"), ("arm64", "aarch64")])
    {
        let musl = support::installed(&format!("musl-{folder}")).display().to_string();
        let (files, loader) =
            (format!("{musl}/usr/lib/{cpu}-linux-musl"), format!("{musl}/lib/{cpu}-linux-musl/libc.so"));
        shop.write("main.c", main);
        shop.sh(&format!("{gcc} -O2 -shared -fPIC -nodefaultlibs library.c {loader} -o library.so"));
        let link = format!("-nostdlib -rdynamic -Wl,--dynamic-linker={loader} {files}/Scrt1.o {files}/crti.o");
        shop.sh(&format!("{gcc} -O2 {link} main.c ./library.so {loader} {files}/crtn.o -o program"));
        shop.sh("mv library.so plain.so");
        shop.rewrite(&format!("plain.so -o library.so --probe trace {T}"));
        assert_all_timed(&shop.run("program"));
        shop.rewrite(&format!("plain.so -o library.so --hooks-enter enter {T}"));
        assert_eq!(shop.run("program").outcome.stdout.matches("entered").count(), 4, "{cpu}");
    }
}
