package globallimit

import (
	"cmp"
	"slices"
)

const (
	// headroomPercent is added to what a pod wants, since its calls do not come evenly.
	headroomPercent = 5
	// standbyPercent of a limit is kept from a pod that wants it all, so that the first call of each other pod passes.
	standbyPercent = 4
)

// divide splits whole by max-min fairness. Each pod gets what it wants, or else as much as any other pod gets, so asking
// for more takes nothing from a pod that is under its equal part. What nobody wants is spread evenly.
// Where a unit cannot be split, the earlier pod gets it.
func divide(whole int, wants []int) []int {
	if len(wants) == 0 {
		return nil
	}
	needs, standby := make([]int, len(wants)), whole*standbyPercent/100/max(1, len(wants)-1)
	for i, want := range wants {
		needs[i] = max(want+want*headroomPercent/100, standby)
	}
	shares, spare := fill(whole, needs)
	spread(spare, shares)
	return shares
}

// fill raises all shares together, and stops each at its need.
func fill(whole int, needs []int) (shares []int, spare int) {
	level, left := whole, whole
	for i, need := range slices.Sorted(slices.Values(needs)) {
		if equal := left / (len(needs) - i); need > equal {
			level = equal
			break
		}
		left -= need
	}
	shares, spare = make([]int, len(needs)), whole
	for i, need := range needs {
		shares[i] = min(need, level)
		spare -= shares[i]
	}
	for i, need := range needs {
		if spare > 0 && need > level {
			shares[i]++
			spare--
		}
	}
	return shares, spare
}

// spread shares spare out evenly. The remainder goes to the pods with least, which are the likeliest to have no room for a call.
func spread(spare int, shares []int) {
	order := make([]int, len(shares))
	for i := range shares {
		order[i] = i
		shares[i] += spare / len(shares)
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(shares[a]-shares[b], a-b) })
	for _, i := range order[:spare%len(shares)] {
		shares[i]++
	}
}
