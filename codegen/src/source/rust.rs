//! Prints a routine as a Rust iterator.

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use super::standalone::Standalone;
use super::{Source, literal};
use crate::routine::{ArrayDecl, Contents, Expr, Op, Routine, Stmt, Var};

pub(super) fn print(source: &Source) -> String {
    let routine = &source.routine;
    let name = camel_case(&source.options.name.0);
    let (generator, parameters) = (format_ident!("{name}Generator"), format_ident!("{name}Parameters"));
    let given: Vec<Ident> =
        routine.parameters.iter().map(|&parameter| variable(routine, parameter)).collect();
    let traced = routine.parameters.iter().map(|parameter| word(routine.variables[parameter.0].initial, ""));

    let [state, start, tables] = declarations(routine, |field| quote!(#field: parameters.#field));
    let step = block(routine, &routine.step);
    let len = word(source.len, "");
    let main = source.options.main.then(|| {
        quote! {
            fn main() -> std::io::Result<()> {
                use std::io::Write;
                let count: u64 = std::env::args().nth(1).map_or(#len, |count| count.parse().expect("a number of addresses"));
                let mut out = std::io::BufWriter::new(std::io::stdout().lock());
                for (_, address) in (0..count).zip(#generator::new(#parameters::default())) {
                    writeln!(out, "{address:#x}")?;
                }
                out.flush()
            }
        }
    });
    let items = [
        quote! {
            /// `base` moves all addresses. Each `n` is a loop's trip count while the outer indices are 0.
            /// The outermost loop of the last phase runs on as far as it can, and then starts again.
            #[derive(Clone, Copy, Debug)]
            pub struct #parameters { #(pub #given: u64),* }
        },
        quote! {
            impl Default for #parameters {
                /// The parameters of the traced run.
                fn default() -> Self { Self { #(#given: #traced),* } }
            }
        },
        quote! {
            /// An endless iterator over the addresses.
            #[derive(Clone, Debug)]
            pub struct #generator { #(#state),* }
        },
        quote! {
            impl #generator {
                /// Starts at the first access.
                pub fn new(parameters: #parameters) -> Self { Self { #(#start),* } }
            }
        },
        quote! {
            impl Iterator for #generator {
                type Item = u64;
                fn next(&mut self) -> Option<u64> { #step }
            }
        },
    ];
    file(&source.comment, items.into_iter().chain(tables).chain(main))
}

/// A module, so that the tables of several sites do not clash.
pub(super) fn print_site(standalone: &Standalone) -> String {
    let Standalone { site, routine, live, .. } = standalone;
    let [state, first_values, tables] = declarations(routine, |field| quote!(#field));
    let given = routine.parameters.iter().map(|&parameter| variable(routine, parameter));
    let (start, step) = (block(routine, &standalone.start), block(routine, &routine.step));
    let (module, future) =
        (format_ident!("{}", site.name.0.to_ascii_lowercase()), expr(routine, &standalone.future));
    let (address, take) = live.map_or_else(Default::default, |live| {
        let live = variable(routine, live);
        (quote!(, address: u64), quote!(self.#live = address;))
    });
    let lines = site.lines.iter().map(|&line| Literal::i64_unsuffixed(line));
    let item = quote! {
        pub mod #module {
            /// The offsets to fetch from each future address.
            pub const LINES: &[i64] = &[#(#lines),*];
            #(#tables)*
            /// Runs ahead of one site.
            #[derive(Clone, Debug)]
            pub struct Generator { #(#state),* }
            impl Generator {
                /// Call it before the first access.
                pub fn new(#(#given: u64),*) -> Self {
                    let mut generator = Self { #(#first_values),* };
                    generator.start();
                    generator
                }
                fn start(&mut self) { #start }
                /// Call it at each access. It gives the address to prefetch.
                pub fn future(&mut self #address) -> u64 { #take #step #future }
            }
        }
    };
    file(&standalone.comment, [item])
}

fn camel_case(name: &str) -> String {
    let capitalised = |word: &str| {
        word.chars().take(1).map(|c| c.to_ascii_uppercase()).chain(word.chars().skip(1)).collect::<String>()
    };
    name.split('_').map(capitalised).collect()
}

/// The fields of the state, their first values, and the tables. `given` writes a parameter's first value.
fn declarations(routine: &Routine, given: impl Fn(Ident) -> TokenStream) -> [Vec<TokenStream>; 3] {
    let (mut state, mut start, mut tables) = (Vec::new(), Vec::new(), Vec::new());
    for (number, declared) in routine.variables.iter().enumerate() {
        let field = variable(routine, Var(number));
        let initial = word(declared.initial, "");
        state.push(quote!(#field: u64));
        start.push(if routine.parameters.contains(&Var(number)) {
            given(field)
        } else {
            quote!(#field: #initial)
        });
    }
    for declared in &routine.arrays {
        let name = array(declared);
        match &declared.contents {
            Contents::Table(words) => {
                let (len, words) =
                    (Literal::usize_unsuffixed(words.len()), words.iter().map(|&value| word(value, "")));
                tables.push(quote!(static #name: [u64; #len] = [#(#words),*];));
            }
            Contents::State(len) => {
                state.push(quote!(#name: [u64; #len]));
                start.push(quote!(#name: [0; #len]));
            }
        }
    }
    [state, start, tables]
}

/// Prints item by item, as tokens have no blank lines.
fn file(comment: &[String], items: impl IntoIterator<Item = TokenStream>) -> String {
    let format = |item| prettyplease::unparse(&syn::parse2(item).expect("the printer builds valid Rust"));
    let comment: String =
        comment.iter().map(|line| format!("// {line}").trim_end().to_owned() + "\n").collect();
    items.into_iter().map(format).fold(comment, |text, item| text + "\n" + &item)
}

fn word(value: u64, suffix: &str) -> Literal {
    (literal(value) + suffix).parse().expect("a number is a literal")
}

fn variable(routine: &Routine, variable: Var) -> Ident {
    format_ident!("{}", routine.variables[variable.0].name)
}

fn array(declared: &ArrayDecl) -> Ident {
    match declared.contents {
        Contents::Table(_) => format_ident!("{}", declared.name.to_ascii_uppercase()),
        Contents::State(_) => format_ident!("{}", declared.name),
    }
}

fn block(routine: &Routine, statements: &[Stmt]) -> TokenStream {
    let assign = |place: Expr, value: &Expr| {
        let (place, value) = (expr(routine, &place), expr(routine, value));
        quote!(#place = #value;)
    };
    let statement = |statement: &Stmt| match statement {
        Stmt::Set(variable, value) => assign((*variable).into(), value),
        Stmt::SetElement(array, index, value) => assign(array.at(index.clone()), value),
        Stmt::If(test, then, otherwise) if then.is_empty() => {
            let (test, body) = (condition(routine, test, false), block(routine, otherwise));
            quote!(if #test { #body })
        }
        Stmt::If(test, then, otherwise) => {
            let (test, then) = (condition(routine, test, true), block(routine, then));
            let otherwise = (!otherwise.is_empty()).then(|| block(routine, otherwise)).into_iter();
            quote!(if #test { #then } #(else { #otherwise })*)
        }
        Stmt::While(test, body) => {
            let (test, body) = (condition(routine, test, true), block(routine, body));
            quote!(while #test { #body })
        }
        // A model's routine yields once, at the end of its step.
        Stmt::Yield(address) => {
            let address = expr(routine, address);
            quote!(Some(#address))
        }
    };
    statements.iter().map(statement).collect()
}

/// A `bool` that is true when the truth of `test` is `holds`.
fn condition(routine: &Routine, test: &Expr, holds: bool) -> TokenStream {
    let Expr::Binary(op @ (Op::Equal | Op::NotEqual | Op::Below | Op::Less), left, right) = test else {
        return condition(routine, &Op::NotEqual.of(test.clone(), 0), holds);
    };
    let operand = |operand: &Expr| match (op, operand, expr(routine, operand)) {
        (Op::Less, Expr::Const(value), _) => {
            let value = Literal::i64_unsuffixed(*value as i64);
            quote!(#value)
        }
        (Op::Less, _, word) => quote!((#word as i64)),
        (.., word) => word,
    };
    let (left, right) = (operand(left), operand(right));
    match (op, holds) {
        (Op::Equal, true) | (Op::NotEqual, false) => quote!(#left == #right),
        (Op::Equal | Op::NotEqual, _) => quote!(#left != #right),
        (_, true) => quote!(#left < #right),
        (_, false) => quote!(#left >= #right),
    }
}

/// A `u64` that needs no parentheses.
fn expr(routine: &Routine, value: &Expr) -> TokenStream {
    match value {
        Expr::Const(value) => {
            let value = word(*value, "");
            quote!(#value)
        }
        Expr::Var(named) => {
            let field = variable(routine, *named);
            quote!(self.#field)
        }
        Expr::Element(named, index) => {
            let (declared, index) = (&routine.arrays[named.0], expr(routine, index));
            let (owner, name) =
                (matches!(declared.contents, Contents::State(_)).then(|| quote!(self.)), array(declared));
            quote!(#owner #name[#index as usize])
        }
        Expr::Binary(op, left, right) => {
            let receiver = match **left {
                Expr::Const(value) => {
                    let value = word(value, "_u64");
                    quote!(#value)
                }
                _ => expr(routine, left),
            };
            let right = expr(routine, right);
            match op {
                Op::Add => quote!(#receiver.wrapping_add(#right)),
                Op::Sub => quote!(#receiver.wrapping_sub(#right)),
                Op::Mul => quote!(#receiver.wrapping_mul(#right)),
                Op::And => quote!(std::ops::BitAnd::bitand(#receiver, #right)),
                Op::Equal | Op::NotEqual | Op::Below | Op::Less => {
                    let test = condition(routine, value, true);
                    quote!(u64::from(#test))
                }
            }
        }
    }
}
