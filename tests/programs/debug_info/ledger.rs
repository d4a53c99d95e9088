use std::hint::black_box;

pub struct Account {
    pub number: u32,
    pub balance: i64,
}

#[used]
pub static BRANCH_CODE: u32 = 77;

#[inline(never)]
fn observe(value: i64) {
    black_box(value);
}

#[inline(always)]
fn stretched(length: i64, factor: i64) -> i64 {
    let product = length * factor;
    observe(product); // in stretched
    product + factor
}

#[inline(never)]
fn measure(account: &Account, factor: i64) -> i64 {
    let wide = stretched(account.balance, factor);
    observe(wide + i64::from(account.number)); // in measure
    wide + factor
}

fn main() {
    let account = Account { number: 12, balance: 500 };
    observe(measure(black_box(&account), black_box(3)));
    black_box(&BRANCH_CODE);
}
