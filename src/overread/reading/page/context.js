// What a viewer and the side panel share about the open case.

/** `services` has `call(tool, arguments)`, `say(sentence, offer)` and `painted()`, which pass on to the context. */
export function caseContext({ form, frames, data }, draft, services) {
  const handlers = { entries: new Set(), reveal: new Set() };
  const emit = (event, value) => [...handlers[event]].forEach((handler) => handler(value));
  const { entries } = draft;
  const context = {
    ...services,
    form,
    frames,
    data,
    entries,
    selected: null,

    /** Listen for "entries" or for "reveal", which gives a mark's index. Returns a function that stops listening. */
    on(event, handler) {
      handlers[event].add(handler);
      return () => handlers[event].delete(handler);
    },

    changed() {
      draft.save();
      emit("entries");
    },

    /** Save `entries.view` once it has come to rest. */
    saveView: () => draft.saveSoon(),

    /** Where only one mark is asked for, a new one takes its place. */
    addMark(point) {
      const most = form.evidence?.most ?? 0;
      if (most === 1) entries.marks.length = 0;
      if (entries.marks.length >= most)
        return context.say(`At most ${most} marks can be set. Move one, or delete one first.`);
      context.selected = entries.marks.push({ point: [...point], diameter_mm: null, confidence: null }) - 1;
      context.say(`Mark ${entries.marks.length} is set.`);
      context.changed();
    },

    selectMark(index) {
      context.selected = index;
      emit("entries");
    },

    revealMark(index) {
      context.selectMark(index);
      emit("reveal", index);
    },

    removeMark(index) {
      const [mark] = entries.marks.splice(index, 1);
      if (!mark) return;
      context.selected = null;
      context.changed();
      const undo = () => {
        entries.marks.splice(index, 0, mark);
        context.selected = entries.marks.indexOf(mark);
        context.changed();
      };
      // Setting another mark says something else, which withdraws this offer.
      context.say(`Mark ${index + 1} is deleted.`, { label: "Undo", action: undo });
    },
  };
  return context;
}
