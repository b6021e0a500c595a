//! A bouncing ball for wasm32-unknown-unknown. `main` plays 100 frames, and nobody types a cheat code.
//!
//! The functions are tiny, so `inline(never)` keeps them apart in a release build, as their size would in a real game.

use std::hint::black_box;

struct Ball {
    height: f32,
    speed: f32,
}

mod physics {
    use super::Ball;

    #[inline(never)]
    pub fn fall(ball: &mut Ball) {
        ball.speed -= 1.0;
        ball.height += ball.speed;
    }

    #[inline(never)]
    pub fn bounce(ball: &mut Ball) {
        *ball = Ball { height: 0.0, speed: -0.9 * ball.speed };
    }
}

mod audio {
    #[inline(never)]
    pub fn thud(speed: f32) {
        std::hint::black_box(speed.abs().sqrt());
    }
}

mod cheats {
    use super::Ball;

    #[inline(never)]
    pub fn hover(ball: &mut Ball) {
        ball.speed = 1.0;
    }
}

#[inline(never)]
fn frame(ball: &mut Ball, is_cheating: bool) {
    if is_cheating {
        cheats::hover(ball);
    }
    physics::fall(ball);
    if ball.height < 0.0 {
        audio::thud(ball.speed);
        physics::bounce(ball);
    }
}

fn main() {
    let mut ball = Ball { height: 100.0, speed: 0.0 };
    for _ in 0..100 {
        frame(&mut ball, black_box(false));
    }
}
