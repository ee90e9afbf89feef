package policystatus_test

import (
	"context"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/fusebox-operator/fusebox/internal/testenv/policytest"
)

var (
	suite      = policytest.NewSuite()
	ctx        = context.Background()
	beIn, have = policytest.BeIn, policytest.HaveCondition
)

func TestPolicyStatus(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Policy status controller")
}
