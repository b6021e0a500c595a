//! A wasm-bindgen library that reads durations such as `1h30m`. Its tests are in JavaScript.

use wasm_bindgen::prelude::*;

fn seconds_in(unit: char) -> Option<u32> {
    match unit {
        'h' => Some(3600),
        'm' => Some(60),
        's' => Some(1),
        _ => None,
    }
}

#[wasm_bindgen]
pub fn parse(text: &str) -> Result<u32, JsError> {
    let (mut total, mut number) = (0, 0);
    for letter in text.chars() {
        if let Some(digit) = letter.to_digit(10) {
            number = number * 10 + digit;
        } else if let Some(seconds) = seconds_in(letter) {
            total += number * seconds;
            number = 0;
        } else {
            return Err(JsError::new(&format!("`{letter}` is no unit of time")));
        }
    }
    Ok(total + number)
}

/// No test calls this, as the coverage shows.
#[wasm_bindgen]
pub fn format(seconds: u32) -> String {
    format!("{}m{}s", seconds / 60, seconds % 60)
}
