"""The kernel case files of Huawei's ops-test-kit (TTK): each row is one call of an operator, with its golden."""
