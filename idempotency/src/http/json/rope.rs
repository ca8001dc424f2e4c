//! Text whose object members can be sorted without being moved.
//!
//! Moving them would copy a value once for each object around it, which is 128 times in a hostile
//! body. Here the text is cut into pieces at each member, and sorting only relinks the pieces.

use std::ops::Range;

pub(super) struct Rope {
    /// Everything in the order that it was written.
    pub(super) text: Vec<u8>,
    /// Each runs up to the start of the one after it in this list.
    pieces: Vec<Piece>,
    /// Those of every object that is still open, outermost first.
    members: Vec<Member>,
}

struct Piece {
    start: usize,
    /// The piece that follows in the sorted text.
    next: usize,
}

struct Member {
    name: Range<usize>,
    first_piece: usize,
    last_piece: usize,
}

pub(super) struct OpenObject {
    piece_before: usize,
    outer_members: usize,
}

impl Rope {
    pub(super) fn with_capacity(bytes: usize) -> Self {
        let (pieces, members) = (Vec::with_capacity(16), Vec::with_capacity(8));
        let mut rope = Self { text: Vec::with_capacity(bytes + 16), pieces, members };
        rope.cut();
        rope
    }

    pub(super) fn open_object(&self) -> OpenObject {
        OpenObject { piece_before: self.pieces.len() - 1, outer_members: self.members.len() }
    }

    /// Every member starts with a comma, and whichever sorts first has it turned into the brace.
    pub(super) fn open_member(&mut self) -> usize {
        let piece = self.cut();
        self.text.push(b',');
        piece
    }

    pub(super) fn close_member(&mut self, name: Range<usize>, first_piece: usize) {
        self.members.push(Member { name, first_piece, last_piece: self.pieces.len() - 1 });
    }

    /// Gives `None` if two members have one name.
    pub(super) fn close_object(&mut self, object: OpenObject) -> Option<()> {
        if self.members.len() == object.outer_members {
            self.text.extend_from_slice(b"{}");
            return Some(());
        }
        let piece_after = self.cut();
        self.text.push(b'}');

        let Self { text, pieces, members } = self;
        let own = &mut members[object.outer_members..];
        let name = |member: &Member| &text[member.name.clone()];
        own.sort_unstable_by(|a, b| name(a).cmp(name(b)));
        if own.array_windows().any(|[a, b]| name(a) == name(b)) {
            return None;
        }
        text[pieces[own[0].first_piece].start] = b'{';

        let mut last = object.piece_before;
        for member in members.drain(object.outer_members..) {
            pieces[last].next = member.first_piece;
            last = member.last_piece;
        }
        pieces[last].next = piece_after;
        Some(())
    }

    pub(super) fn finish(self) -> Vec<u8> {
        let mut sorted = Vec::with_capacity(self.text.len());
        let mut index = 0;
        while let Some(piece) = self.pieces.get(index) {
            let end = self.pieces.get(index + 1).map_or(self.text.len(), |after| after.start);
            sorted.extend_from_slice(&self.text[piece.start..end]);
            index = piece.next;
        }
        sorted
    }

    fn cut(&mut self) -> usize {
        let index = self.pieces.len();
        self.pieces.push(Piece { start: self.text.len(), next: index + 1 });
        index
    }
}
