//! Functions' names as people write them.

use cpp_demangle::{DemangleOptions, Symbol};

use crate::words::printable;

/// A longer name loses its template arguments.
const LONG_NAME: usize = 60;

fn demangled(name: &str, options: DemangleOptions) -> String {
    // Without the prefix, a C function called `f` or `i` would read as a type.
    let symbol = Symbol::new(name).ok().filter(|_| name.starts_with("_Z"));
    symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok()).unwrap_or_else(|| name.to_owned())
}

/// A linker's name, demangled if it is C++: `ns::sum(int*)`.
pub fn readable(name: &str) -> String {
    demangled(name, DemangleOptions::new())
}

/// The same without its parameters and its result: `ns::sum`.
pub fn qualified(name: &str) -> String {
    demangled(name, DemangleOptions::new().no_params().no_return_type())
}

/// A function's name, for a report.
pub(crate) struct Name {
    /// With its parameters.
    pub full: String,
    /// Fit for a heading.
    pub short: String,
}

impl Name {
    pub fn of(linker_name: &str) -> Self {
        let full = printable(&readable(linker_name));
        let bare = || without_long_arguments(printable(&qualified(linker_name)));
        Self { short: if full.len() <= LONG_NAME { full.clone() } else { bare() }, full }
    }
}

fn without_long_arguments(name: String) -> String {
    if name.len() <= LONG_NAME {
        return name;
    }
    let (mut short, mut depth) = (String::new(), 0_usize);
    for c in name.chars() {
        match c {
            '<' if depth > 0 || !short.trim_end_matches('<').ends_with("operator") => depth += 1,
            '>' if depth == 1 => (short, depth) = (short + "<...>", 0),
            '>' if depth > 1 => depth -= 1,
            _ if depth == 0 => short.push(c),
            _ => {}
        }
    }
    if depth == 0 { short } else { name }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_cpp_names_lose_their_arguments() {
        assert_eq!(Name::of("f").short, "f");
        assert_eq!(Name::of("_ZN2ns3sumEPi").short, "ns::sum(int*)");
        let name = Name::of("_ZNSt8_Rb_treeIiSt4pairIKiiESt10_Select1stIS2_ESt4lessIiESaIS2_EE4findERS1_");
        assert_eq!(name.short, "std::_Rb_tree<...>::find");
        assert!(name.full.ends_with("::find(int const&)"), "{}", name.full);
        let operator = format!("Table<{}>::operator<<", "Key, ".repeat(20));
        assert_eq!(without_long_arguments(operator), "Table<...>::operator<<");
    }
}
