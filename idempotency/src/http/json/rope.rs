//! Text whose object members can be sorted without being moved.
//!
//! Moving them would copy a value once for each object around it, which is 128 times in a hostile
//! body. Here the text is cut into pieces at each member, and sorting only relinks the pieces.

use std::ops::Range;

pub(in crate::http) struct Rope {
    /// Everything in the order that it was written.
    pub(super) text: Vec<u8>,
    /// Each runs up to the start of the one after it in this list.
    pieces: Vec<Piece>,
    /// Those of every object that is still open, outermost first.
    members: Vec<Member>,
}

/// There can be one for every five bytes of a body, so it is kept small.
struct Piece {
    start: u32,
    /// The piece that follows in the sorted text.
    next: u32,
}

struct Member {
    name: Range<usize>,
    first_piece: u32,
    last_piece: usize,
}

pub(super) struct OpenObject {
    piece_before: usize,
    outer_members: usize,
}

impl Rope {
    pub(super) fn with_capacity(bytes: usize) -> Self {
        let (mut pieces, members) = (Vec::with_capacity(16), Vec::with_capacity(8));
        pieces.push(Piece { start: 0, next: 1 });
        // Numbers can make the text longer by half, as `1.5,` becomes `15e-1,`.
        Self { text: Vec::with_capacity(bytes + bytes / 2 + 16), pieces, members }
    }

    pub(super) fn open_object(&self) -> OpenObject {
        OpenObject { piece_before: self.pieces.len() - 1, outer_members: self.members.len() }
    }

    /// Every member starts with a comma, and whichever sorts first has it turned into the brace.
    pub(super) fn open_member(&mut self) -> Option<u32> {
        let piece = self.cut()?;
        self.text.push(b',');
        Some(piece)
    }

    pub(super) fn close_member(&mut self, name: Range<usize>, first_piece: u32) {
        self.members.push(Member { name, first_piece, last_piece: self.pieces.len() - 1 });
    }

    /// Gives `None` if two members have one name.
    pub(super) fn close_object(&mut self, object: OpenObject) -> Option<()> {
        if self.members.len() == object.outer_members {
            self.text.extend_from_slice(b"{}");
            return Some(());
        }
        let piece_after = self.cut()?;
        self.text.push(b'}');

        let Self { text, pieces, members } = self;
        let own = &mut members[object.outer_members..];
        let name = |member: &Member| &text[member.name.clone()];
        own.sort_unstable_by(|a, b| name(a).cmp(name(b)));
        if own.array_windows().any(|[a, b]| name(a) == name(b)) {
            return None;
        }
        text[pieces[own[0].first_piece as usize].start as usize] = b'{';

        let mut last = object.piece_before;
        for member in members.drain(object.outer_members..) {
            pieces[last].next = member.first_piece;
            last = member.last_piece;
        }
        pieces[last].next = piece_after;
        Some(())
    }

    /// The sorted text.
    pub(in crate::http) fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        let mut index = 0;
        std::iter::from_fn(move || {
            let piece = self.pieces.get(index)?;
            let end =
                self.pieces.get(index + 1).map_or(self.text.len(), |after| after.start as usize);
            index = piece.next as usize;
            Some(&self.text[piece.start as usize..end])
        })
    }

    /// Starts a piece, unless the text has passed 4 GiB.
    fn cut(&mut self) -> Option<u32> {
        let next = u32::try_from(self.pieces.len() + 1).ok()?;
        self.pieces.push(Piece { start: self.text.len().try_into().ok()?, next });
        Some(next - 1)
    }
}
