//! Writes one random C program over the data of tests/random/world.h.
//!
//! A program is free of undefined behaviour except that it may leave its arrays or divide by zero,
//! and the harness drops the inputs on which it does.

use crate::dice::Dice;

const INDEX_ARRAYS: [&str; 7] = ["a", "a", "b", "c", "d", "queue", "alias"];
/// The arrays that `reallocate` moves.
const MOVABLE: [&str; 5] = ["a", "b", "key", "out", "alias"];
const ARRAYS: &str =
    "a b c d flag key divisor row risky_index risky_node maybe ptr nodes jagged queue out real alias";

/// What a statement can see.
#[derive(Clone, Default)]
pub struct Scope {
    /// Expressions that lie between zero and N, the innermost last.
    pub indices: Vec<String>,
    /// Pointers to nodes.
    pub nodes: Vec<String>,
    pub loops: usize,
    pub conditions: usize,
}

impl Scope {
    pub fn with_index(&self, index: impl Into<String>) -> Self {
        Self { indices: [&self.indices[..], &[index.into()]].concat(), ..self.clone() }
    }

    pub fn with_node(&self, node: impl Into<String>) -> Self {
        Self { nodes: [&self.nodes[..], &[node.into()]].concat(), ..self.clone() }
    }
}

pub struct Writer {
    pub dice: Dice,
    /// How arrays are named: as parameters, or through a pointer that the loops must reload.
    prefix: &'static str,
    restricted: bool,
    pub reallocates: bool,
    /// A program of this kind has only counted loops without exits or calls, so that the strongest proof applies.
    pub tame: bool,
    /// The function that statements may call, with less fuel.
    pub recursion: Option<String>,
    pub seed: u64,
    /// The functions that its statements call.
    pub helpers: String,
    names: usize,
    /// Statements that may still be added to the one that every block has.
    spare: usize,
}

/// The source of the function `p<seed>` and its helpers.
pub fn program(seed: u64) -> String {
    let mut dice = Dice(seed);
    let prefix = dice.pick(&["", "", "", "w->", "global."]);
    let (tame, restricted) = (dice.one_in(3), prefix.is_empty() && dice.one_in(3));
    let reallocates = !tame && !restricted && dice.one_in(5);
    let recursive = !tame && !restricted && !reallocates && dice.one_in(5);
    let callee = if dice.one_in(3) { "mutual" } else { "body" };
    let recursion = recursive.then(|| format!("NAME({callee}{seed})"));
    // Compiling takes nearly all the time, and many small programs try more than a few large ones.
    let spare = dice.pick(&[1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 7]);
    let mut writer = Writer {
        dice,
        prefix,
        restricted,
        reallocates,
        tame,
        recursion,
        seed,
        helpers: String::new(),
        names: 0,
        spare,
    };
    let scope = Scope::default().with_index("start");
    let loops: String = (0..1 + usize::from(writer.dice.one_in(7))).map(|_| writer.a_loop(&scope)).collect();

    let words: Vec<_> = loops.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    let used = || ARRAYS.split(' ').filter(|name| prefix.is_empty() && words.contains(name));
    // Other arrays hold pointers into these two.
    let qualifier = |name| if restricted && !matches!(name, "queue" | "nodes") { "restrict " } else { "" };
    let parameters: String =
        used().map(|name| format!(", __typeof__(global.{name}) {}{name}", qualifier(name))).collect();
    let arguments: String = used().map(|name| format!(", w->{name}")).collect();
    let refresh: String =
        used().filter(|name| MOVABLE.contains(name)).map(|name| format!(", {name} = w->{name}")).collect();
    let loops = loops.replace("$ARGUMENTS", &arguments).replace("$REFRESH", &refresh);
    let head = |name: &str| {
        format!(
            "__attribute__((noinline)) u64 NAME({name}{seed})(struct world *w, long start, int fuel{parameters})"
        )
    };
    let mutual = match recursive && callee == "mutual" {
        true => format!(
            "{};\n{} {{ return NAME(body{seed})(w, R(w->c[start]), fuel{arguments}) ^ 1; }}\n",
            head("body"),
            head("mutual")
        ),
        false => String::new(),
    };
    format!(
        "{}#ifdef THIS_FILE\n{mutual}{} {{\n\
         long n = fuel < 2 ? w->m : w->n, m = w->m, step = w->step, carried = 0, cursor = 0;\n\
         u64 sum = 0, most = 0, state = start + 1, limit = w->limit; u32 stop = w->stop; double total = 0; struct node *last = w->nodes;\n\
         {loops}done: return sum + most * 3 + (u64)total + carried * 5 + cursor * 7;\n}}\n\
         #ifdef TRACE\n__typeof__(traced_body{seed}) body{seed};\n\
         u64 p{seed}(struct world *w, int traced) {{\n\
         return (traced ? traced_body{seed} : body{seed})(w, w->step, 2{arguments});\n}}\n#endif\n#endif\n",
        writer.helpers,
        head("body")
    )
}

impl Writer {
    pub fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    pub fn array(&self, name: &str) -> String {
        format!("{}{}", self.prefix, if name == "alias" && self.restricted { "a" } else { name })
    }

    fn element(&mut self, name: &str, scope: &Scope, depth: usize) -> String {
        format!("{}[{}]", self.array(name), self.index(scope, depth))
    }

    pub fn read(&mut self, name: &str, scope: &Scope, depth: usize) -> String {
        format!("R({})", self.element(name, scope, depth))
    }

    /// An index with at most `depth` loads in a chain.
    pub fn index(&mut self, scope: &Scope, depth: usize) -> String {
        let Some(less) = depth.checked_sub(1) else {
            let known = &scope.indices;
            let index =
                if self.dice.one_in(4) { self.dice.pick(known) } else { known[known.len() - 1].clone() };
            return match self.dice.below(24) {
                0 => format!("({index} + 1)"),
                1 => format!("(N - 1 - {index})"),
                2 => format!("({index} >> 1)"),
                3 => format!("(({index} * step + start) & (N - 1))"),
                4 => format!("({index} * 131 % N)"),
                5 => "carried".into(),
                6 => "cursor".into(),
                7 => "(long)(state >> 54)".into(),
                _ => index,
            };
        };
        match self.dice.below(16) {
            0 | 1 => {
                let hash = self.dice.pick(&["mix", "mix", "mix_apart", "pure"]);
                let range = self.dice.pick(&["% N", "& (N - 1)", "% (n + 1)"]);
                format!("(long)({hash}({}) {range})", self.read("key", scope, less))
            }
            2 => format!("(long)R({}->index)", self.node(scope, less)),
            3 => {
                let (condition, no) = (self.condition(scope, less), self.index(scope, less));
                format!("({condition} ? {} : {no})", self.index(scope, depth))
            }
            4 => format!("(long)({} * 0.75)", self.read("real", scope, less)),
            5 => format!("(long)R({}[{} & 7])", self.read("jagged", scope, less), self.index(scope, 0)),
            6 => format!("(({} + {}) % N)", self.index(scope, depth), self.index(scope, less)),
            _ => {
                let array = self.dice.pick(&INDEX_ARRAYS);
                format!("(long){}", self.read(array, scope, less))
            }
        }
    }

    pub fn node(&mut self, scope: &Scope, depth: usize) -> String {
        match self.dice.below(6) {
            0 => format!("(&{})", self.element("nodes", scope, depth)),
            1 => self.read("ptr", scope, depth),
            2 => "last".into(),
            _ => scope.nodes.last().cloned().unwrap_or_else(|| self.read("ptr", scope, depth)),
        }
    }

    fn value(&mut self, scope: &Scope) -> String {
        let depth = self.depth();
        match self.dice.below(5) {
            0 => self.read("out", scope, depth),
            1 => format!("R({}->value)", self.node(scope, depth.saturating_sub(1))),
            _ => self.read("key", scope, depth),
        }
    }

    fn depth(&mut self) -> usize {
        self.dice.pick(&[0, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4])
    }

    fn condition(&mut self, scope: &Scope, depth: usize) -> String {
        match self.dice.below(6) {
            0 => format!("{} % 3", self.index(scope, 0)),
            1 => "sum & 4".into(),
            2 => format!("{} < N / 2", self.index(scope, depth)),
            3 => format!("{} & 1", self.read("key", scope, depth)),
            _ => self.read("flag", scope, depth),
        }
    }

    /// A few statements, of which at least one does some work.
    pub fn block(&mut self, scope: &Scope) -> String {
        let count = self.spare.min(self.dice.below(3) + usize::from(scope.loops + scope.conditions == 1));
        self.spare -= count;
        let mut statements: Vec<_> = (0..count).map(|_| self.statement(scope)).collect();
        if !statements.iter().any(|statement| statement.contains("{\n")) || self.dice.one_in(3) {
            let work = self.work(scope);
            statements.insert(self.dice.below(count + 1), work);
        }
        statements.concat()
    }

    fn statement(&mut self, scope: &Scope) -> String {
        let room = scope.loops + scope.conditions < 4;
        let inside = Scope { conditions: scope.conditions + 1, ..scope.clone() };
        match self.dice.below(19) {
            0..=2 if room && scope.loops < 3 => self.a_loop(scope),
            3..=5 if room => self.guarded(&inside),
            6 if room => self.branches(&inside),
            7..=9 | 11 if !self.tame => self.disturbance(scope),
            10 => self.work(scope),
            12 if room => self.lookup(&inside),
            15..=17 if room && !self.restricted => self.call(&inside),
            18 if room && scope.loops < 3 => self.descent(scope),
            _ => self.rewrite(scope),
        }
    }

    fn work(&mut self, scope: &Scope) -> String {
        let (value, depth) = (self.value(scope), self.depth());
        match self.dice.below(10) {
            0 => format!("SET({}, sum);\n", self.element("out", scope, depth)),
            1 => format!("{{ u64 *at = &{}; SET(*at, R(*at) + 1); }}\n", self.element("out", scope, depth)),
            2 => format!("{{ u64 it = {value}; most = it > most ? it : most; }}\n"),
            3 => format!("total += {};\n", self.read("real", scope, depth)),
            4 => format!("sum += {value}; carried = {};\n", self.index(scope, depth.min(1))),
            5 => format!("sum += R(w->d[R(last->index)]); last = {};\n", self.node(scope, 0)),
            6 => format!("sum = sum * 3 + {value};\n"),
            7 => format!(
                "state = state * 6364136223846793005 + 1; sum += R({}[R({}[state >> 54])]);\n",
                self.array("key"),
                self.array("c")
            ),
            _ => format!("sum += {value};\n"),
        }
    }

    /// Changes what a look-ahead may already have read.
    fn rewrite(&mut self, scope: &Scope) -> String {
        let (at, index) = (self.index(scope, 0), self.index(scope, 1));
        let ahead = format!("({at} + {}) % N", self.dice.pick(&[0, 1, 1, 2, 9]));
        let set = |name: &str, value: &str| format!("SET({}[{ahead}], {value});", self.array(name));
        let statements = [
            set("a", &index),
            set("alias", &index),
            set("b", &index),
            set("flag", "0"),
            set("divisor", "0"),
            set("key", "sum"),
            set("ptr", &format!("{} + {index}", self.array("nodes"))),
            format!("{} {}", set("flag", "1"), set("risky_index", &index)),
            format!("SET(R({}[{at}])->value, sum);", self.array("ptr")),
            format!("if ({index} & 1) cursor += cursor < N - 1;"),
            format!(
                "{{ u32 *at = &{}[{index}], old = R(*at); SET(*at, (old + 1) % N); SET({}[old], sum); }}",
                self.array("queue"),
                self.array("out")
            ),
        ];
        self.dice.pick(&statements) + "\n"
    }

    /// Work that would fault but for its condition.
    fn guarded(&mut self, scope: &Scope) -> String {
        let depth = self.dice.pick(&[0, 0, 1]);
        let (at, it) = (self.index(scope, depth), self.fresh("it"));
        let read = |name: &str| format!("R({}[{at}])", self.array(name));
        let (flag, divisor, index) = (read("flag"), read("divisor"), read("b"));
        let (node, wild, risky) = (read("maybe"), read("risky_node"), read("risky_index"));
        let (declaration, condition, inside) = match self.dice.below(8) {
            0 | 1 => (format!("struct node *{it} = {node}"), it.clone(), scope.with_node(&it)),
            2 => (format!("struct node *{it} = {wild}"), flag, scope.with_node(&it)),
            3 => (format!("long {it} = {risky}"), flag, scope.with_index(&it)),
            4 => (format!("long {it} = {risky}"), format!("(u64){it} < N"), scope.with_index(&it)),
            _ => {
                let result = self.dice.pick(&[
                    format!("({index} / NONZERO({it}))"),
                    format!("({index} % NONZERO({it}))"),
                    format!("((u64){index} / NONZERO({it}))"),
                    format!("({it} == -1 ? 0 : (INT32_MIN + ({index} & 1)) / NONZERO({it}))"),
                    format!("partial(NONZERO({it}))"),
                    format!("quotient(NONZERO({it}))"),
                ]);
                let inside = scope.with_index(format!("(long)({result} & (N - 1))"));
                (format!("int {it} = {divisor}"), it.clone(), inside)
            }
        };
        let block = self.block(&inside);
        let block = match inside.nodes.last() {
            Some(node) if *node == it => format!("sum += R({}[R({it}->index)]);\n{block}", self.array("key")),
            _ => block,
        };
        match self.dice.below(6) {
            0 => format!("{declaration}; if (!({condition})) continue;\n{block}"),
            1 if !self.tame => format!("{declaration}; if (!({condition})) break;\n{block}"),
            _ => format!("{declaration}; if ({condition}) {{\n{block}}}\n"),
        }
    }

    fn branches(&mut self, scope: &Scope) -> String {
        let (condition, yes, no) = (self.condition(scope, 1), self.block(scope), self.work(scope));
        let label = self.fresh("label");
        match self.dice.below(5) {
            0 => format!("if ({condition}) {{\n{yes}}} else {{\n{no}}}\n"),
            1 => format!(
                "switch ({}) {{ case 0: case 4: continue; case 1: {{\n{yes}}} case 2: {{\n{no}}} break; default: sum++; }}\n",
                self.read("flag", scope, 0)
            ),
            2 => format!("if ({condition}) goto {label};\n{{\n{yes}}} {label}:;\n"),
            // A cycle with two ways in, which is no loop to LLVM.
            3 if !self.tame => format!(
                "{{ long left = m; if ({condition}) goto {label}b;\n{label}a: {no}{label}b: sum ^= left; if (left-- > 0) goto {label}a; }}\n"
            ),
            _ => format!("if ({condition}) {{\n{yes}}}\n"),
        }
    }

    /// An exit, a call, or a change to what is readable.
    fn disturbance(&mut self, scope: &Scope) -> String {
        let rare = match self.dice.below(3) {
            0 => format!("{} == stop", self.read("a", scope, 0)),
            1 => format!("{} % limit == 0", self.read("key", scope, 0)),
            _ => format!("{} > (long)limit", self.index(scope, 0)),
        };
        let when =
            if self.dice.one_in(2) { format!("if ({}) ", self.condition(scope, 0)) } else { String::new() };
        if let Some(callee) = self.recursion.clone().filter(|_| scope.loops == 1 && !self.dice.one_in(4)) {
            return format!(
                "if (fuel && sum % 4 == 0) sum += {callee}(w, {}, fuel - 1$ARGUMENTS);\n",
                self.index(scope, 1)
            );
        }
        match self.dice.below(8) {
            0..=4 if self.reallocates => format!("{when}reallocate(w)$REFRESH;\n"),
            0..=2 if !self.restricted => format!("{when}remap();\n"),
            3 => "sum = opaque(sum);\n".into(),
            _ => format!("if ({rare}) {};\n", self.dice.pick(&["break", "break", "goto done", "return sum"])),
        }
    }
}
