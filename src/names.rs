//! Functions' names as people write them.

use cpp_demangle::{DemangleOptions, Symbol};
use wildmatch::WildMatch;

fn demangled(name: &str, options: DemangleOptions) -> Option<String> {
    // Without the prefix, a C function called `f` or `i` would read as a type.
    Symbol::new(name.starts_with("_Z").then_some(name)?).ok()?.demangle_with_options(&options).ok()
}

/// A linker's name, demangled if it is C++.
pub fn readable(name: &str) -> String {
    demangled(name, DemangleOptions::new()).unwrap_or_else(|| name.to_owned())
}

/// Whether a pattern matches a linker's name, or its C++ name with or without arguments.
pub fn matches(patterns: &[WildMatch], name: &str) -> bool {
    let qualified = demangled(name, DemangleOptions::new().no_params().no_return_type()).unwrap_or_default();
    let template = qualified.split('<').next().filter(|_| qualified.ends_with('>')).unwrap_or(name);
    let names = [name, &readable(name), &qualified, template];
    patterns.iter().any(|pattern| names.iter().any(|name| pattern.matches(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpp_names_are_demangled_and_c_names_left_alone() {
        assert_eq!(readable("_ZN2ns3sumEPi"), "ns::sum(int*)");
        assert_eq!(readable("f"), "f");
        for pattern in ["ns::sum", "ns::sum<int>", "*sum*", "_ZN2ns3sumIiEEvPT_"] {
            assert!(matches(&[WildMatch::new(pattern)], "_ZN2ns3sumIiEEvPT_"), "{pattern}");
        }
        assert!(!matches(&[WildMatch::new("sum")], "summit"));
    }
}
