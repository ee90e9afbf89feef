// Package collapse gathers requests for single items into one batch call, and gives each caller its item.
//
// A batch has no goroutine or connection of its own. Its members wait out the window, the first to wake
// sends the batch in place of its own request, and if that one leaves unanswered another takes its turn.
package collapse
