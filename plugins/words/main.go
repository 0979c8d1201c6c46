// Words counts how often each word occurs in a text: {"text": "a b a"} gives {"a": 2, "b": 1}.
package main

import (
	"encoding/json"
	"log"
	"os"
	"strings"
	"unicode"
)

// fatal is the exit status that ends a job as dead. Any other failure retries.
const fatal = 65

func main() {
	log.SetFlags(0)
	var payload struct{ Text string }
	if err := json.NewDecoder(os.Stdin).Decode(&payload); err != nil {
		log.Print("the payload does not decode: ", err)
		os.Exit(fatal)
	}
	log.Print("attempt ", os.Getenv("THALLO_ATTEMPT"))

	counts := map[string]int{}
	isGap := func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Number) }
	for _, word := range strings.FieldsFunc(strings.ToLower(payload.Text), isGap) {
		counts[word]++
	}
	if err := json.NewEncoder(os.Stdout).Encode(counts); err != nil {
		log.Fatal(err)
	}
}
