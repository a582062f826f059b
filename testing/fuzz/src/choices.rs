//! A fuzzer's input, read as a series of decisions.

/// Once the input is used up, every choice is the first.
pub struct Choices<'a> {
    rest: &'a [u8],
    largest_number: u64,
}

impl<'a> Choices<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self { rest: input, largest_number: u64::MAX }
    }

    pub fn with_numbers_up_to(self, largest_number: u64) -> Self {
        Self { largest_number, ..self }
    }

    /// Up to `count` bytes.
    pub fn bytes(&mut self, count: usize) -> &'a [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(count.min(self.rest.len()));
        taken
    }

    fn integer(&mut self, bytes: usize) -> u64 {
        self.bytes(bytes).iter().rfold(0, |number, byte| number << 8 | u64::from(*byte))
    }

    /// 0 if `end` is.
    pub fn below(&mut self, end: usize) -> usize {
        self.integer(if end <= 256 { 1 } else { 3 }) as usize % end.max(1)
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn pick<'s, T>(&mut self, options: &'s [T]) -> &'s T {
        &options[self.below(options.len())]
    }

    /// Mostly one at which arithmetic goes wrong.
    pub fn number(&mut self) -> u64 {
        let number = match self.below(5) {
            0 => self.below(40) as u64,
            1 => u64::MAX - self.below(2) as u64,
            2 => (1 << self.pick(&[16, 31, 32, 63])) - self.below(3) as u64,
            3 => 1 << self.below(64),
            _ => self.integer(8),
        };
        number.min(self.largest_number)
    }

    /// Makes one to four edits, and mostly one, since the first that a parser notices hides the others.
    pub fn edits(&mut self, mut edit: impl FnMut(&mut Self)) {
        for _ in 0..*self.pick(&[1, 1, 1, 2, 2, 4]) {
            edit(self);
        }
    }
}
