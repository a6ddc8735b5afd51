//! What can befall a reply.

use crate::support::{Reply, is_full_sweep};

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    Cut,
    Stalled,
    Corrupt,
    RateLimited,
    /// A gateway answers in the server's place, and calls it a success.
    Foreign,
}

impl Harm {
    pub const ALL: [Self; 5] = [
        Self::Cut,
        Self::Stalled,
        Self::Corrupt,
        Self::RateLimited,
        Self::Foreign,
    ];

    /// The harms that a sweep does to each reply. Those that take seconds each are left to a full
    /// sweep.
    pub fn swept() -> &'static [Self] {
        if is_full_sweep() {
            &Self::ALL
        } else {
            &[Self::Cut, Self::Corrupt, Self::Foreign]
        }
    }

    pub fn is_retried(self) -> bool {
        !matches!(self, Self::Corrupt | Self::Foreign)
    }

    pub fn done_to(self, mut reply: Reply) -> Reply {
        let length = reply.body.len();
        match self {
            Self::Cut => {
                reply.body.truncate(length / 2);
                reply.header("Content-Length", &length.to_string())
            }
            Self::Stalled => {
                reply.body.truncate(length / 2);
                reply.stalling()
            }
            Self::Corrupt => {
                reply.body[length * 3 / 4] ^= 0x55;
                reply
            }
            Self::RateLimited => Reply::new(429, "").header("Retry-After", "0"),
            Self::Foreign => Reply::new(200, r#"{"message": "down for maintenance"}"#),
        }
    }
}
