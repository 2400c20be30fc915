use std::ffi::c_long;

extern "C" {
    fn total_of_orders(count: c_long) -> c_long;
}

fn main() {
    let count = std::env::args().nth(1).and_then(|count| count.parse().ok()).expect("usage: app ORDERS");
    // SAFETY: the function accepts any count.
    println!("{}", unsafe { total_of_orders(count) });
}
