// What passes between the page and stanal. page.py, desk.py and progress.py write it.

/**
 * @typedef {{name: string, definition: string}} Class
 * @typedef {{name: string, start?: number, stop?: number}} Mark A class, or a span of tokens.
 * @typedef {Mark[] | null} Label Null is a skip.
 * @typedef {{key: string, label: Label, note: string}} Answer
 *
 * @typedef {object} Job
 * @property {string} id It names what the browser keeps of the job.
 * @property {string} title
 * @property {"class" | "set" | "spans"} kind
 * @property {Class[]} classes
 * @property {string[]} team The names to choose from, if any.
 * @property {string} [out] The server's label file.
 * @property {Batch} [batch] What a page with no server holds.
 *
 * @typedef {object} Batch
 * @property {string} name
 * @property {Item[]} items Each one's key is its place among the records.
 * @property {Record<string, string>[]} records The rows of the label file, with no answers.
 * @property {string} coderColumn
 *
 * @typedef {object} Item
 * @property {string} key
 * @property {string} text
 * @property {string} about Its domains.
 * @property {Label} suggestion
 * @property {string[]} ranked The classes, from the likeliest down, if a model has a say.
 * @property {[number, number][]} [tokens] Where each starts and stops, in code points.
 * @property {Label} [label] The coder's answer, in the history.
 * @property {string} [note]
 * @property {string} [earlier] Why it is to be looked at again.
 * @property {Mark[][]} [choices] The labels that would settle it.
 *
 * @typedef {object} State
 * @property {number} own How many labels the coder has given.
 * @property {number} labelled
 * @property {number} rows
 * @property {Class[]} classes
 * @property {boolean} [isTheirs] False if the text that waits for the coder has gone to another.
 * @property {string | null} [refitError]
 *
 * @typedef {State & {item: Item | null}} Turn
 * @typedef {{items: Item[], hasMore: boolean}} Listing
 *
 * @typedef {{name: string} & Record<string, any>} Row Of a table of `status` or `shares`.
 * @typedef {{labels: number, overall: number[], byClass: Row[]}} Point
 *
 * @typedef {object} Figures All but the first four come once they are worked out.
 * @property {boolean} isWorking
 * @property {[string, number][]} counts
 * @property {[string, number][]} coders
 * @property {Item[]} doubts
 * @property {string} [fault]
 * @property {number} [labelled]
 * @property {string} [scoreName]
 * @property {string} [accuracy]
 * @property {string} [advice]
 * @property {string[]} [agreement]
 * @property {string[]} [recall] Of a search, as are its finds in each part of the reading.
 * @property {[string, number][]} [finds]
 * @property {Row[]} [byClass]
 * @property {Point[]} [curve]
 * @property {Row[]} [shares]
 *
 * @typedef {(call: string, given?: Record<string, any>) => Promise<any>} Ask A method of desk.py.
 *
 * @typedef {object} Editor
 * @property {HTMLElement} text
 * @property {HTMLElement} controls
 * @property {() => Label} label What Enter would give. Null means that nothing is chosen.
 * @property {(key: string, event: KeyboardEvent) => boolean} press True if it took the key.
 */

export {};
