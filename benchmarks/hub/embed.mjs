// Follows the lines that load `model`. Reads sentences as JSON, and prints each one's token states.
import { json } from "node:stream/consumers";

const states = [];
for (const sentence of await json(process.stdin)) states.push((await model(sentence)).tolist()[0]);
console.log(JSON.stringify(states));
