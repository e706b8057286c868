// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause

//! The text forms of modes and error rates.

use softib_phy::*;

#[test]
fn names_parse_as_users_type_them() {
    assert_eq!(" FDR\n".parse(), Ok(Speed::Fdr));
    assert_eq!(["12", "12X", "12x"].map(str::parse), [Ok(Width::X12); 3]);
    assert_eq!("rs271".parse(), Ok(Fec::Rs271));
    assert_eq!("firex".parse::<Fec>(), Err(Error::Fec));
    assert_eq!(Mode::DEFAULT.to_string(), "speed=fdr width=4 fec=fire");
    assert_eq!(Mode::all().count(), 4 * (3 + 2 * 4));
}

#[test]
fn refusals_say_what_exists() {
    let refusal = "2".parse::<Width>().unwrap_err().to_string();
    assert_eq!(refusal, "the widths are 1, 4, 8, 12");
    assert_eq!(
        Mode::new(Speed::Qdr, Width::X4, Fec::Fire)
            .unwrap_err()
            .to_string(),
        "qdr cannot have FEC fire: sdr, ddr and qdr take none; \
         fdr and edr take none, fire, rs528, rs271"
    );
}

#[test]
fn rates_print_in_their_shortest_form() {
    for (text, shown) in [
        ("0", "0"),
        ("0.0e99", "0"),
        ("1e-6", "1e-6"),
        ("1.0E-06\n", "1e-6"),
        ("0.000001", "1e-6"),
        ("100e-8", "1e-6"),
        (".5", "5e-1"),
        ("2.05e-4", "2.05e-4"),
        ("1e-15", "1e-15"),
        ("3.1622776601683795e-7", "3.16227766e-7"),
    ] {
        let ber: Ber = text.parse().unwrap();
        assert_eq!((ber.to_string(), shown.parse()), (shown.into(), Ok(ber)));
    }
    assert_eq!(
        "1e-6".parse::<Ber>().unwrap().parts(),
        Ber::SCALE / 1_000_000
    );
}

#[test]
fn impossible_rates_are_refused() {
    let texts = ",.,e-6,1e,1,0.51,-1e-6,1e-16,1e99,1e2147483647,1e-2147483648,nan,1e-6x,1.2.3,½";
    for text in texts.split(',') {
        assert_eq!(text.parse::<Ber>(), Err(Error::Ber), "{text:?}");
    }
}
