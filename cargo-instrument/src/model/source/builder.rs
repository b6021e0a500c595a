//! Makes a [`Source`] from what debug information says: folds instances into source functions, gives every function of
//! the artifact a copy of its own, and finds the code that several functions share.

use foldhash::HashMap;
use index_vec::IndexVec;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::{CodeCopy, CopyId, FileId, InlinedCall, Instance, InstanceId, Line, Source, SourceFile};
use super::{SourceFunction, SourceFunctionId, Span};
use crate::model::function::{Address, Function, FunctionId};
use crate::model::names::polls::{Nested, Poll};
use crate::model::names::{self, generics, path};

#[derive(Default)]
pub struct Builder {
    /// Their positions are the [`FileId`]s.
    pub files: IndexSet<String>,
    pub declarations: IndexVec<InstanceId, Declaration>,
    /// A host may have several, if the linker folded functions into it.
    pub code: Vec<HostCode>,
}

/// An instance, as debug information names it.
pub struct Declaration {
    pub symbol: Option<String>,
    /// The names of the namespaces and types around it, each followed by `::`.
    pub scope: String,
    /// With any generic arguments.
    pub name: String,
    pub line: Option<Line>,
}

/// What is known of one host. Its [`CopyId`]s count from its own first copy.
pub struct HostCode {
    pub host: FunctionId,
    /// The host's own copy, and then those that are inlined. Empty if only lines are known.
    pub copies: Vec<CodeCopy>,
    /// In order of address, without overlaps.
    pub spans: Vec<Span>,
}

impl Builder {
    /// Adds what other debug information says of other hosts.
    pub fn append(&mut self, mut other: Self) {
        let files = Vec::from_iter(other.files.into_iter().map(|path| FileId::new(self.files.insert_full(path).0)));
        let move_line = |line: &mut Option<Line>| line.iter_mut().for_each(|line| line.file = files[line.file.index()]);
        other.declarations.iter_mut().for_each(|declaration| move_line(&mut declaration.line));
        for code in &mut other.code {
            code.spans.iter_mut().for_each(|span| move_line(&mut span.line));
            for copy in &mut code.copies {
                copy.instance += self.declarations.len();
                copy.call.iter_mut().for_each(|call| move_line(&mut call.line));
            }
        }
        self.declarations.append(&mut other.declarations);
        self.code.append(&mut other.code);
    }

    /// `starts` has the address of each of the functions. No source function is named or selected yet.
    pub fn finish(mut self, functions: &[Function], starts: &[Address]) -> Source {
        let mut by_host = HashMap::<FunctionId, Vec<HostCode>>::default();
        std::mem::take(&mut self.code).into_iter().for_each(|code| by_host.entry(code.host).or_default().push(code));
        let hosts = functions.iter().zip(starts);
        let hosts = hosts.map(|(function, &start)| self.host(function, start, by_host.remove(&function.id)));
        let hosts: Vec<_> = hosts.collect();

        let mut source = self.fold(&hosts);
        let mut has_code: IndexVec<InstanceId, bool> = vec![false; source.instances.len()].into();
        hosts.iter().flat_map(|(code, _)| &code.copies).for_each(|copy| has_code[copy.instance] = true);
        // A plain name may be that of several static functions, so it stands only for one that has no code elsewhere.
        let named = source.instances.iter_enumerated();
        let named = named.filter(|&(id, _)| self.declarations[id].symbol.is_some() || !has_code[id]);
        let by_symbol: HashMap<&str, _> = named.map(|(id, instance)| (instance.symbol.as_str(), id)).collect();
        let known: Vec<Vec<_>> = (functions.iter())
            .map(|function| symbols(function).map(|symbol| (symbol, by_symbol.get(symbol).copied())).collect())
            .collect();
        drop(by_symbol);

        source.copies.raw.reserve_exact(hosts.iter().map(|(code, _)| code.copies.len()).sum());
        source.spans.reserve_exact(hosts.iter().map(|(code, _)| code.spans.len()).sum());
        let mut by_name = None;
        for ((code, folded), known) in hosts.into_iter().zip(known) {
            let sharers = source.sharers(code.copies[0].instance, folded, &known, &mut by_name);
            source.append(code, &sharers);
        }
        source.files = self.files.into_iter().map(|path| SourceFile { path, hash: None }).collect();
        source
    }

    /// The code of a function, and the instances that other descriptions of the same address name.
    fn host(&mut self, function: &Function, start: Address, all: Option<Vec<HostCode>>) -> (HostCode, Vec<InstanceId>) {
        let mut all = all.unwrap_or_default();
        let own_symbol = names::without_llvm_suffix(&function.symbol);
        all.sort_by_key(|code| {
            let declaration = code.copies.first().map(|own| &self.declarations[own.instance]);
            declaration.map_or(2, |it| u8::from(it.symbol.as_deref().unwrap_or(&it.name) != own_symbol))
        });
        let folded = all.iter().skip(1).filter_map(|code| Some(code.copies.first()?.instance)).collect();
        let unknown = || HostCode { host: function.id, copies: Vec::new(), spans: Vec::new() };
        let mut code = all.into_iter().next().unwrap_or_else(unknown);
        if code.copies.is_empty() {
            let (symbol, name) = (Some(own_symbol.to_owned()), own_symbol.to_owned());
            let line = code.spans.iter().find_map(|span| span.line);
            let instance = self.declarations.push(Declaration { symbol, scope: String::new(), name, line });
            code.copies.push(CodeCopy { instance, host: function.id, call: None, entry: None, shared: false });
        }
        // gcc splits the bulk of a function off as `f.part.0`, and inlines the rest. Reaching the part is no new call.
        code.copies[0].entry = (!own_symbol.contains(".part.")).then_some(start);
        // C functions have no linkage name in DWARF, and gcc gives none to local C++ functions.
        let declaration = &mut self.declarations[code.copies[0].instance];
        if declaration.symbol.is_none() {
            let name = generics::fold(&declaration.name);
            let mut originals = symbols(function).map(|symbol| symbol.split('.').next().unwrap_or(symbol));
            let is_its =
                |symbol: &&str| *symbol == name || names::demangle(symbol) != *symbol && symbol.contains(&name);
            declaration.symbol = originals.find(is_its).map(str::to_owned);
        }
        (code, folded)
    }

    /// The instances, and one source function for those that have the same path and line.
    fn fold(&self, hosts: &[(HostCode, Vec<InstanceId>)]) -> Source {
        // Line tables alone give no line for a declaration. The function's first line with code stands in.
        let mut lines: IndexVec<InstanceId, _> = self.declarations.iter().map(|it| it.line).collect();
        for (code, _) in hosts {
            for (instance, line) in code.spans.iter().map(|span| (code.copies[span.copy.index()].instance, span.line)) {
                if let (None, Some(line)) = (self.declarations[instance].line, line) {
                    let first = lines[instance].get_or_insert(line);
                    first.number = if first.file == line.file { first.number.min(line.number) } else { first.number };
                }
            }
        }
        let described = self.declarations.raw.par_iter().map(|declaration| {
            let name = declaration.full_name();
            // The scope tells apart what one macro defines several times, and does not change with generic arguments.
            let path = match declaration.line {
                Some(_) => path::without_arguments(&[&declaration.scope[..], &declaration.name].concat()),
                None => generics::fold(&name),
            };
            (name, path)
        });
        let mut source = Source::default();
        let mut known = HashMap::<(String, FileId, Option<u32>), SourceFunctionId>::default();
        let described = described.collect::<Vec<_>>().into_iter().zip(&self.declarations).zip(lines);
        for (((name, path), declaration), declared) in described {
            let mut add = || source.functions.push(SourceFunction { name: String::new(), declared, label: None });
            // C has one function of a name in a file, and its copies need not agree on a first line.
            let is_plain = path.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') && name == path;
            let function = match declared {
                Some(Line { file, number }) => {
                    *known.entry((path, file, (!is_plain).then_some(number))).or_insert_with(add)
                }
                None => add(),
            };
            let symbol = declaration.symbol.as_ref().unwrap_or(&declaration.name).clone();
            source.instances.push(Instance { function, name, symbol });
        }
        source
    }
}

impl Declaration {
    fn full_name(&self) -> String {
        let plain = || [&self.scope[..], &self.name].concat();
        let Some(symbol) = &self.symbol else { return plain() };
        let mut name = names::demangle(symbol);
        // Only debug information tells a poll function from a closure.
        if let Some(nested) = Poll::of_debug_name(self.name.as_bytes()).and_then(|_| Nested::of(&name)) {
            name = [nested.parent, self.name.split('<').next().unwrap_or_default()].join("::");
        }
        match self.name.find('<') {
            _ if name == *symbol && symbol.starts_with("_Z") => plain(),
            // A legacy symbol hides its arguments behind its hash.
            Some(arguments) if names::is_legacy_rust(symbol) && !name.ends_with('>') => name + &self.name[arguments..],
            _ => name,
        }
    }
}

fn symbols(function: &Function) -> impl Iterator<Item = &str> {
    [&function.symbol].into_iter().chain(&function.aliases).map(|symbol| names::without_llvm_suffix(symbol))
}

/// `None` stands for a name that several source functions have.
type FunctionsByName = HashMap<String, Option<SourceFunctionId>>;

/// A symbol that debug information does not describe may be an instance of a function that it does.
fn functions_by_name(instances: &IndexVec<InstanceId, Instance>) -> FunctionsByName {
    let one_each: HashMap<_, _> = instances.iter().map(|instance| (instance.function, &instance.name)).collect();
    let named: Vec<_> = Vec::from_iter(one_each).into_par_iter().map(|(id, name)| (generics::fold(name), id)).collect();
    let mut by_name = FunctionsByName::default();
    for (name, function) in named {
        by_name.entry(name).and_modify(|sole| *sole = None).or_insert(Some(function));
    }
    by_name
}

impl Source {
    /// An instance of each other source function that has the same code as `own`. The linker leaves their descriptions
    /// at its address (`folded`), and the compiler leaves only their symbols.
    fn sharers(
        &mut self,
        own: InstanceId,
        mut folded: Vec<InstanceId>,
        symbols: &[(&str, Option<InstanceId>)],
        by_name: &mut Option<FunctionsByName>,
    ) -> Vec<InstanceId> {
        for &(symbol, known) in symbols {
            if symbol == self.instances[own].symbol || symbols.len() == 1 {
                continue;
            }
            if let Some(known) = known {
                folded.push(known);
                continue;
            }
            // An alias in C is another name for one function, and so is a wasm export.
            let name = names::demangle(symbol);
            let folded_name = generics::fold(&name);
            if name == symbol || folded_name == generics::fold(&self.instances[own].name) {
                continue;
            }
            let mut add = || self.functions.push(SourceFunction { name: String::new(), declared: None, label: None });
            let by_name = by_name.get_or_insert_with(|| functions_by_name(&self.instances));
            let function = *by_name.entry(folded_name).or_default().get_or_insert_with(&mut add);
            folded.push(self.instances.push(Instance { function, name, symbol: symbol.to_owned() }));
        }
        let mut functions = IndexSet::from([self.instances[own].function]);
        folded.retain(|&instance| functions.insert(self.instances[instance].function));
        folded
    }

    fn append(&mut self, code: HostCode, sharers: &[InstanceId]) {
        let (first, shared) = (self.copies.len(), !sharers.is_empty());
        let moved = |copy: CopyId| copy + first;
        self.copies.extend(code.copies.iter().map(|copy| {
            let call = copy.call.map(|call| InlinedCall { caller: moved(call.caller), ..call });
            CodeCopy { call, shared, ..*copy }
        }));
        self.copies.extend(sharers.iter().map(|&instance| CodeCopy { instance, shared, ..code.copies[0] }));
        self.spans.extend(code.spans.into_iter().map(|span| Span { copy: moved(span.copy), ..span }));
    }
}
