//! Prints a routine as a header that is valid C99 and C++.

use super::standalone::Standalone;
use super::{Source, literal};
use crate::routine::{Contents, Expr, Op, Routine, Stmt, Var};

const WORDS_IN_A_LINE: usize = 6;

pub(super) fn print(source: &Source) -> String {
    let (routine, name, len) = (&source.routine, &source.options.name.0, source.len);
    let guard = format!("FORERUN_{}_H", name.to_ascii_uppercase());
    let comment = lines(source.comment.iter().map(|line| format!("// {line}").trim_end().into()));
    let parameters = || routine.parameters.iter().map(|parameter| &routine.variables[parameter.0]);
    let fields = lines(parameters().map(|parameter| format!("    uint64_t {};", parameter.name)));
    let traced = lines(
        parameters().map(|parameter| format!("    p.{} = {};", parameter.name, word(parameter.initial))),
    );
    let [state, start, tables] = declarations(routine, name, "p.");
    let step = Printer { routine, name }.block(&routine.step, 1);
    let main = if source.options.main { main(name, len) } else { String::new() };
    format!(
        r"{comment}//
// To prefetch 32 accesses ahead of a load that follows this model:
//
//   {name}_parameters p = {name}_traced();
//   p.base = (uintptr_t)data;
//   {name}_generator g;
//   {name}_start(&g, p, 32);
//   ... and before each access: {name}_prefetch(&g);
#ifndef {guard}
#define {guard}

#include <stdint.h>

// `base` moves all addresses. Each `n` is a loop's trip count while the outer indices are 0.
// The outermost loop of the last phase runs on as far as it can, and then starts again.
typedef struct {{
{fields}}} {name}_parameters;

typedef struct {{
{state}}} {name}_generator;

{tables}// The parameters of the traced run.
__attribute__((unused)) static inline {name}_parameters {name}_traced(void) {{
    {name}_parameters p;
{traced}    return p;
}}

// The next address.
static inline uint64_t {name}_next({name}_generator *g) {{
{step}}}

// Starts a generator `distance` accesses ahead of the first.
__attribute__((unused)) static inline void {name}_start({name}_generator *g, {name}_parameters p, uint64_t distance) {{
{start}    for (; distance > 0; distance--) {name}_next(g);
}}

// Prefetches the next address. A wrong one is harmless.
__attribute__((unused)) static inline void {name}_prefetch({name}_generator *g) {{
    __builtin_prefetch((const void *)(uintptr_t){name}_next(g));
}}

#endif
{main}"
    )
}

/// The fields of the state, the statements that give them their first values, and the tables.
/// A parameter's first value is its name behind `prefix`.
fn declarations(routine: &Routine, name: &str, prefix: &str) -> [String; 3] {
    let (mut state, mut start, mut tables) = (String::new(), String::new(), String::new());
    for (number, variable) in routine.variables.iter().enumerate() {
        let value = if routine.parameters.contains(&Var(number)) {
            format!("{prefix}{}", variable.name)
        } else {
            word(variable.initial)
        };
        state += &format!("    uint64_t {};\n", variable.name);
        start += &format!("    g->{} = {value};\n", variable.name);
    }
    for array in &routine.arrays {
        match &array.contents {
            Contents::Table(words) => {
                let row = |row: &[u64]| {
                    row.iter().fold("   ".to_owned(), |text, &value| text + " " + &word(value) + ",")
                };
                let rows = lines(words.chunks(WORDS_IN_A_LINE).map(row));
                tables += &format!("static const uint64_t {name}_{}[] = {{\n{rows}}};\n\n", array.name);
            }
            Contents::State(words) => {
                state += &format!("    uint64_t {}[{words}];\n", array.name);
                start += &format!("    __builtin_memset(g->{0}, 0, sizeof g->{0});\n", array.name);
            }
        }
    }
    [state, start, tables]
}

pub(super) fn print_site(standalone: &Standalone) -> String {
    let Standalone { site, routine, live, .. } = standalone;
    let (name, printer) = (&site.name.0, Printer { routine, name: &site.name.0 });
    let comment = lines(standalone.comment.iter().map(|line| format!("// {line}")));
    let [state, first_values, tables] = declarations(routine, name, "");
    let arguments: String =
        routine.parameters.iter().map(|it| format!(", uint64_t {}", routine.variables[it.0].name)).collect();
    let (start, step) = (printer.block(&standalone.start, 1), printer.block(&routine.step, 1));
    let (address, take) = match live {
        Some(live) => (
            ", const void *address",
            format!("    {} = (uintptr_t)address;\n", printer.expr(&(*live).into())),
        ),
        None => ("", String::new()),
    };
    let (future, write) = (printer.expr(&standalone.future), u8::from(site.write));
    let prefetch = |&line: &i64| {
        let offset = match line {
            0 => String::new(),
            _ => format!(" {} {}", if line < 0 { '-' } else { '+' }, word(line.unsigned_abs())),
        };
        format!("    __builtin_prefetch((const void *)(uintptr_t)(future{offset}), {write});")
    };
    let prefetches = lines(site.lines.iter().map(prefetch));
    format!(
        r"{comment}#include <stdint.h>

typedef struct {{
{state}}} {name}_generator;

{tables}// Call it before the first access.
__attribute__((unused)) static inline void {name}_start({name}_generator *g{arguments}) {{
{first_values}{start}}}

// Call it at each access.
__attribute__((unused)) static inline void {name}_prefetch({name}_generator *g{address}) {{
{take}{step}    uint64_t future = {future};
{prefetches}}}
"
    )
}

fn main(name: &str, len: u64) -> String {
    format!(
        r#"
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {{
    unsigned long long count = argc > 1 ? strtoull(argv[1], NULL, 10) : {len}ull;
    {name}_generator g;
    {name}_start(&g, {name}_traced(), 0);
    for (; count > 0; count--) printf("0x%llx\n", (unsigned long long){name}_next(&g));
    return fflush(stdout) != 0;
}}
"#
    )
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| line + "\n").collect()
}

fn word(value: u64) -> String {
    literal(value) + if value > i32::MAX as u64 { "ull" } else { "" }
}

struct Printer<'a> {
    routine: &'a Routine,
    name: &'a str,
}

impl Printer<'_> {
    fn block(&self, statements: &[Stmt], depth: usize) -> String {
        let indent = "    ".repeat(depth);
        let braced = |body: &[Stmt]| format!("{{\n{}{indent}}}", self.block(body, depth + 1));
        let statement = |statement: &Stmt| match statement {
            Stmt::Set(variable, value) => {
                format!("{} = {};", self.expr(&(*variable).into()), self.expr(value))
            }
            Stmt::SetElement(array, index, value) => {
                format!("{} = {};", self.expr(&array.at(index.clone())), self.expr(value))
            }
            Stmt::If(test, then, otherwise) => match (test, &then[..], &otherwise[..]) {
                (_, _, []) => format!("if ({}) {}", self.expr(test), braced(then)),
                (Expr::Binary(Op::Less, left, right), [], _) => {
                    format!("if ({} >= {}) {}", self.signed(left), self.signed(right), braced(otherwise))
                }
                _ => format!("if ({}) {} else {}", self.expr(test), braced(then), braced(otherwise)),
            },
            Stmt::While(test, body) => format!("while ({}) {}", self.expr(test), braced(body)),
            Stmt::Yield(address) => format!("return {};", self.expr(address)),
        };
        lines(statements.iter().map(|each| format!("{indent}{}", statement(each))))
    }

    fn expr(&self, expr: &Expr) -> String {
        match expr {
            Expr::Const(value) => word(*value),
            Expr::Var(variable) => format!("g->{}", self.routine.variables[variable.0].name),
            Expr::Element(array, index) => {
                let array = &self.routine.arrays[array.0];
                let owner = if matches!(array.contents, Contents::State(_)) {
                    "g->".into()
                } else {
                    format!("{}_", self.name)
                };
                format!("{owner}{}[{}]", array.name, self.expr(index))
            }
            Expr::Binary(op, left, right) => {
                let (symbol, left_binds, right_binds) = match op {
                    Op::Less => return format!("{} < {}", self.signed(left), self.signed(right)),
                    Op::Add => ("+", SUM, PRODUCT),
                    Op::Sub => ("-", SUM, PRODUCT),
                    Op::Mul => ("*", PRODUCT, PRODUCT),
                    Op::And => ("&", ATOM, ATOM),
                    Op::Equal => ("==", SUM, SUM),
                    Op::NotEqual => ("!=", SUM, SUM),
                    Op::Below => ("<", SUM, SUM),
                };
                format!("{} {symbol} {}", self.operand(left, left_binds), self.operand(right, right_binds))
            }
        }
    }

    /// An expression, in parentheses unless it binds at least as tightly as `least`.
    fn operand(&self, expr: &Expr, least: u8) -> String {
        let binds = match expr {
            Expr::Binary(Op::Add | Op::Sub, ..) => SUM,
            Expr::Binary(Op::Mul, ..) => PRODUCT,
            Expr::Binary(..) => 0,
            _ => ATOM,
        };
        if binds >= least { self.expr(expr) } else { format!("({})", self.expr(expr)) }
    }

    fn signed(&self, expr: &Expr) -> String {
        match expr {
            Expr::Const(value @ ..=0x7fff_ffff) => value.to_string(),
            _ => format!("(int64_t){}", self.operand(expr, ATOM)),
        }
    }
}

const SUM: u8 = 1;
const PRODUCT: u8 = 2;
const ATOM: u8 = 3;
