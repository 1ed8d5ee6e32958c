import os

import numpy as np
import pytest

from workbench.common.user_files import is_users_file


@pytest.mark.parametrize(
    "file",
    [
        "/home/me/my-packages/project/helper.py",
        "/home/me/site-packages-notes/helper.py",
        os.path.dirname(os.__file__) + "-projects/helper.py",
    ],
)
def test_a_name_that_is_only_like_a_librarys_is_the_users(file):
    assert is_users_file(file)


@pytest.mark.parametrize("file", [os.__file__, np.__file__, "/usr/lib/dist-packages/a.py", ""])
def test_python_and_its_libraries_are_not(file):
    assert not is_users_file(file)
