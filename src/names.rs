//! Chooses functions by name.

use forerun_report::names::qualified;
pub use forerun_report::names::readable;
use wildmatch::WildMatch;

/// Whether a pattern matches a linker's name, or its C++ name with or without arguments.
pub fn matches(patterns: &[WildMatch], name: &str) -> bool {
    let qualified = qualified(name);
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
