//! The loader in Node.

use support::Run;

use crate::folder::{Folder, PROBES, calls};

const TICK: &str =
    r#"(func $tick (export "tick")) (func $idle (export "idle")) (func $spin (export "spin") (loop (br 0)))"#;

fn rewritten(probe: &str) -> Folder {
    let folder = Folder::with_wat(TICK);
    folder.rewrite(probe, &[]);
    folder
}

#[test]
fn every_way_to_instantiate_is_seen_and_other_modules_are_not() {
    let script = "
        const module = new WebAssembly.Module(bytes);
        const response = new Response(bytes, { headers: { 'content-type': 'application/wasm' } });
        const frozen = Object.freeze({ env: Object.freeze({}) });
        class Subclass extends WebAssembly.Instance {}
        const instances = [
            new WebAssembly.Instance(module),
            new Subclass(module, frozen),
            await WebAssembly.instantiate(module, {}),
            (await WebAssembly.instantiate(bytes)).instance,
            (await WebAssembly.instantiateStreaming(Promise.resolve(response), frozen)).instance,
            (await WebAssembly.instantiate(fs.readFileSync('in.wasm'))).instance,
        ];
        for (const instance of instances) instance.exports.tick();
        console.log(instances.every((instance) => instance instanceof WebAssembly.Instance), instances[1] instanceof Subclass);
        await WebAssembly.instantiate(new Uint8Array(8)).catch((error) => console.log(error.name));";
    for probe in PROBES {
        let folder = rewritten(probe);
        let outcome = folder.script(script).succeeds();
        assert_eq!([&outcome.stdout, &outcome.stderr], ["true true\nCompileError\n", ""]);
        assert_eq!(folder.calls(), calls([("tick", 5)]), "{probe}");
    }
}

#[test]
fn imports_may_come_from_getters_and_proxies_and_may_be_missing() {
    let script = "
        class Env { #say = () => console.log('said'); get say() { return this.#say; } }
        class Host { #env = new Env(); get env() { return this.#env; } }
        const proxy = new Proxy({}, { get: (_, name) => (name === 'say' ? new Env().say : undefined) });
        for (const imports of [new Host(), { env: proxy }]) {
            (await WebAssembly.instantiate(bytes, imports)).instance.exports.run();
        }
        await WebAssembly.instantiate(bytes, { env: {} }).catch((error) => console.log(error.name));";
    let folder = Folder::with_wat(r#"(import "env" "say" (func $say)) (func $run (export "run") call $say)"#);
    for probe in ["hooks", "trace"] {
        folder.rewrite(probe, &[]);
        assert_eq!(folder.script(script).succeeds().stdout, "said\nsaid\nLinkError\n", "{probe}");
    }
}

#[test]
fn two_loaders_keep_apart_and_a_second_copy_counts_nothing_twice() {
    let folder = rewritten("log");
    folder.tool().args(["rewrite", "in.wasm", "-o", "other \"'.wasm", "--probe", "hooks"]).succeeds();
    let script = r#"
        await import('./out.wasm.mjs?again');
        await import('./other "\'.wasm.mjs');
        (await WebAssembly.instantiate(bytes)).instance.exports.tick();
        (await WebAssembly.instantiate(fs.readFileSync('other "\'.wasm'))).instance.exports.idle();"#;
    folder.script(script).succeeds();
    assert_eq!((folder.profiles().len(), folder.calls()), (2, calls([("tick", 1), ("idle", 1)])));
}

#[test]
fn the_profile_is_written_however_node_ends() {
    let folder = rewritten("count");
    let endings = [
        "tick(); process.exit(3)",
        "tick(); throw new Error()",
        "process.on('exit', tick)",
        "process.on('exit', () => { tick(); process.exit(1) })",
        "tick(); process.chdir('/'); process.kill(process.pid, 'SIGKILL')",
        "tick(); (await import('./out.wasm.mjs')).checkpoint(); child_process.execSync(`kill -TERM ${process.pid}`)",
        "tick(); setTimeout(() => child_process.execSync(`kill -TERM ${process.pid}`), 50)",
    ];
    for (runs, ending) in (1..).zip(endings) {
        let opening = "import child_process from 'node:child_process';
            const { tick } = (await WebAssembly.instantiate(bytes)).instance.exports;";
        folder.script(&format!("{opening} {ending}")).outcome();
        assert_eq!(folder.calls(), calls([("tick", runs)]), "{ending}");
    }
}

#[test]
fn profiles_go_where_they_are_told_or_the_program_runs_on() {
    for probe in ["count", "trace", "time"] {
        let folder = rewritten(probe);
        let script = "(await WebAssembly.instantiate(bytes)).instance.exports.tick(); console.log(process.pid)";
        let pid = folder.script(script).env("INSTRUMENT_PROFILE_DIR", "new/folder").succeeds().stdout;
        assert!(folder.path(&format!("new/folder/out.wasm.{}.iprof", pid.trim())).exists());
        let warnings = folder.script(script).env("INSTRUMENT_PROFILE_DIR", "in.wasm/x").succeeds().stderr;
        assert_eq!(warnings.matches("cannot write the profile").count(), 1, "{warnings}");
        folder.script("").succeeds();
        assert!(folder.profiles().is_empty());
    }
}

#[test]
fn snapshot_reset_and_add() {
    let script = "
        import { add, profile, reset, snapshot } from './out.wasm.mjs';
        const { tick, idle } = (await WebAssembly.instantiate(bytes)).instance.exports;
        tick(); tick();
        const before = structuredClone(snapshot());
        reset();
        idle();
        console.log(JSON.stringify([before.calls, snapshot().calls]));
        add(before); add(before);
        fs.writeFileSync('whole.iprof', profile());";
    for probe in ["count", "trace", "time"] {
        let folder = rewritten(probe);
        let outcome = folder.script(script).env("INSTRUMENT_PROFILE_DIR", ".").succeeds();
        assert_eq!(outcome.stdout, "[{\"0\":2},{\"1\":1}]\n");
        assert_eq!(folder.calls(), calls([("tick", 2), ("idle", 2)]), "{probe}");
    }
}

#[test]
fn instances_that_are_done_with_are_collected_and_still_count() {
    let script = "
        import { release, reset } from './out.wasm.mjs';
        const module = new WebAssembly.Module(bytes);
        const { idle } = new WebAssembly.Instance(module).exports;
        function use() {
            const instance = new WebAssembly.Instance(module);
            instance.exports.tick();
            if (process.argv[2]) [instance, instance.exports].forEach(release);
            return new WeakRef(instance);
        }
        use(); idle(); reset();
        const used = Array.from({ length: 1000 }, use);
        await new Promise(setImmediate);
        gc();
        idle();
        console.log(used.filter((instance) => instance.deref()).length > 10);";
    for (probe, arguments) in [("count", &["release"][..]), ("trace", &[]), ("time", &[]), ("log", &[]), ("lines", &[])]
    {
        let folder = rewritten(probe);
        let outcome = folder.script(script).args(arguments).env("NODE_OPTIONS", "--expose-gc").succeeds();
        assert_eq!([&outcome.stdout, &outcome.stderr], ["false\n", ""], "{probe}");
        assert_eq!(folder.calls(), calls([("tick", 1000), ("idle", 1)]), "{probe}");
    }
}

#[test]
fn an_instance_that_was_let_go_counts_however_it_is_called_again() {
    let folder = Folder::with_wat(
        r#"(import "host" "pause" (func $pause)) (memory 1) (table (export "table") 2 funcref) (elem (i32.const 0) $tick)
           (func $tick (export "tick")) (func $nest (export "nest") call $pause call $tick)"#,
    );
    let caller = r#"(import "a" "table" (table 1 funcref)) (func (export "call") (call_indirect (i32.const 0)))"#;
    folder.write("caller.wasm", wat::parse_str(caller).unwrap());
    folder.rewrite("count", &[]);
    // Node has address space for about 13,000 memories, and this loop gives it no turn to run finalizers.
    let script = "
        const module = new WebAssembly.Module(bytes);
        const make = () => new WebAssembly.Instance(module, { host: { pause: () => void make() } }).exports;
        for (let n = 0; n < 15000; n++) make().tick();
        const [direct, nested, tabled, moved, shared] = Array.from({ length: 5 }, make);
        const [entry, elsewhere] = [tabled.table.get(0), new WebAssembly.Table({ element: 'anyfunc', initial: 1 })];
        elsewhere.set(0, moved.tick);
        const caller = new WebAssembly.Module(fs.readFileSync('caller.wasm'));
        const callers = [elsewhere, shared.table].map((table) => new WebAssembly.Instance(caller, { a: { table } }));
        for (const call of [direct.tick, nested.nest, entry, ...callers.map(({ exports }) => exports.call)]) {
            make();
            call();
        }
        console.log(entry === tabled.tick, direct.tick.length, Object.isFrozen(direct));";
    assert_eq!(folder.script(script).succeeds().stdout, "true 0 true\n");
    assert_eq!(folder.calls(), calls([("tick", 15005), ("nest", 1)]));
}

#[test]
fn workers_that_exit_are_terminated_or_are_outlived_all_count() {
    let script = "
        import { once } from 'node:events';
        import { Worker, isMainThread, parentPort, workerData } from 'node:worker_threads';
        if (isMainThread) {
            const module = new WebAssembly.Module(bytes);
            const start = (stays) => new Worker(new URL(import.meta.url), { workerData: { module, stays } });
            const workers = [start(false), start(true), start(true)];
            await Promise.all(workers.map((worker) => once(worker, 'message')));
            for (const worker of workers.slice(1)) {
                worker.postMessage('more');
                await once(worker, 'message');
            }
            await workers[1].terminate();
            workers[2].unref();
        } else {
            const { tick } = new WebAssembly.Instance(workerData.module).exports;
            const work = () => { for (let n = 0; n < 1000; n++) tick(); parentPort.postMessage('done'); };
            if (workerData.stays) parentPort.on('message', work);
            work();
        }";
    for (probe, folder) in [("count", rewritten("count")), ("trace", rewritten("trace").in_new_node())] {
        assert_eq!(folder.script(script).succeeds().stderr, "");
        assert_eq!((folder.profiles().len(), folder.calls()), (3, calls([("tick", 5000)])), "{probe}");
    }
}

#[test]
fn a_worker_that_cannot_save_is_reported() {
    let script = "
        import { Worker, isMainThread, parentPort } from 'node:worker_threads';
        if (isMainThread) {
            new Worker(new URL(import.meta.url)).on('message', () => process.exit());
        } else {
            const { spin } = (await WebAssembly.instantiate(bytes)).instance.exports;
            parentPort.postMessage('spinning');
            spin();
        }";
    let warnings = rewritten("count").script(script).succeeds().stderr;
    assert!(warnings.contains("was busy"), "{warnings}");
}

#[test]
fn a_loader_that_never_saw_its_module_does_not_say_that_nothing_ran() {
    let folder = rewritten("count");
    let stale = folder.read("out.wasm.mjs");
    folder.rewrite("count", &["--label", "hot=tick"]);
    let script = "(await WebAssembly.instantiate(bytes)).instance.exports.tick();
        fs.writeFileSync(process.argv[2], instrument['out.wasm'].profile());";
    folder.script(script).arg("seen").env("INSTRUMENT_PROFILE_DIR", "elsewhere").succeeds();
    folder.write("out.wasm.mjs", stale);
    let warnings = folder.script(script).arg("unseen").succeeds().stderr;
    support::assert_has_all(&warnings, &["is not of the same build", "never saw out.wasm"]);
    assert!(folder.profiles().is_empty());

    support::assert_has(&folder.tool().args(["report", "unseen"]).fails().stderr, "never saw its module");
    let both = folder.tool().args(["report", "unseen", "seen", "--format", "functions"]).succeeds();
    support::assert_has(&both.stderr, "never saw its module");
    support::assert_has(&both.stdout, "tick");
}

#[test]
fn counts_that_cannot_be_read_leave_no_profile() {
    let folder = Folder::with_wat("(func $start unreachable) (start $start)");
    folder.rewrite("count", &[]);
    folder.script("await WebAssembly.instantiate(bytes).catch(() => {})").succeeds();
    assert!(folder.profiles().is_empty());
}
