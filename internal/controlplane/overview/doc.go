// Package overview is the leader's read-only HTTP API. It joins the stores of rules, reports and statistics to say
// what is open, why, and which callers lose calls. The dashboard and the kubectl plugin both read its JSON, so a new
// figure for either goes here. States come from package circuitstate.
package overview
